import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from commands import SMALL, brief, here, load_config
from photos import folder_of

from hierattn.config.yaml_files import our_experiments
from hierattn.metrics import bootstrap
from hierattn.metrics.scores import score
from hierattn.runs.reuse import phase_digest
from hierattn.runs.run import Run
from hierattn.studies import report
from hierattn.studies.diagnostics import resampled_gradients
from hierattn.studies.plan import PlannedRun, plan_runs
from hierattn.studies.tables import TABLES, Claim, PaperTable, Row


def test_resampled_scores_equal_those_of_the_resampled_set():
    random = np.random.default_rng(0)

    def sentence():
        return " ".join(random.choice("a dog cat runs sits on the grass beach".split(), random.integers(3, 9)))

    references = {str(image): [sentence() for _ in range(3)] for image in range(30)}
    candidates = {image: sentence() if int(image) % 4 else texts[0] for image, texts in references.items()}
    draws = bootstrap.resampling(30)[:2]
    ours = bootstrap.resampled_scores(references, candidates, draws, meteor=True)
    for row, counts in enumerate(draws):
        copies = {
            f"{image}/{n}": image for image, count in zip(references, counts, strict=True) for n in range(int(count))
        }
        expected = score(
            *({copy: texts[image] for copy, image in copies.items()} for texts in (references, candidates))
        )
        # CIDEr would find new document frequencies, and an image's copies would be its rivals.
        for name in ours.keys() - ({"cider", "self_retrieval"} if row else set()):
            assert ours[name][row] == pytest.approx(expected[name], abs=1e-6), name


def test_the_interval_of_a_mean_has_the_textbook_width():
    values = np.random.default_rng(1).normal(size=400)
    mean, low, high = bootstrap.interval(bootstrap.resampling(400) @ values / 400)
    assert mean == pytest.approx(values.mean()) and high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_vocabulary_intervals_cover_the_expected_coverage():
    random, words, images, length = np.random.default_rng(2), 2000, 200, 8
    chances = np.arange(1, words + 1) ** -1.5
    chances /= chances.sum()
    expected = 100 * np.mean(1 - (1 - chances) ** (images * length))
    draws, sets = bootstrap.resampling(images), random.choice(words, (100, images, length), p=chances)
    value, low, high = np.array([bootstrap.interval(bootstrap.resampled_coverage(x, words, draws)) for x in sets]).T
    assert value == pytest.approx([100 * len(np.unique(x)) / words for x in sets])
    assert np.mean((low < expected) & (expected < high)) >= 0.95
    assert np.mean(high - low) < 1.5 * 2 * 1.96 * value.std()


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [([3], "holds"), ([-3], "does not hold"), ([0.5], "cannot be told"), ([9, -1], "cannot be told"), ([], "not run")],
)
def test_verdicts_use_paired_differences(gains, verdict):
    shared, own = np.random.default_rng(0).normal(size=(2, 1001)) * [[50], [1]] * (np.arange(1001) > 0)
    results = {"a": [{"standard/cider": shared + own + gain} for gain in gains], "b": [{"standard/cider": shared}] * 2}
    assert report.paired_test(Claim("", "a", "b"), results)["verdict"] == verdict


def test_gradient_figures_equal_those_of_the_single_steps():
    norms = np.random.default_rng(0).gamma(2, size=25)
    spans = {end: norms[start:end] for start, end in ((0, 10), (10, 20), (20, 25))}
    points = [{"step": n, "gradient_norm": x.mean(), "gradient_norm_deviation": x.std()} for n, x in spans.items()]
    run = SimpleNamespace(config=SimpleNamespace(phases=["scst"]), result=lambda _: {"training": points})
    assert [x[0] for x in resampled_gradients(run).values()] == pytest.approx([norms.mean(), norms.std()])


def test_scores_kept_without_java_are_measured_again_with_it(tmp_path, monkeypatch):
    run = Run(tmp_path, load_config("hier_mle"), None, {}, {})
    measured = []
    monkeypatch.setattr(report, "resampled", lambda *_: measured.append(report.has_java()) or {"cider": np.ones(1)})
    for java in (False, False, True, True):
        monkeypatch.setattr(report, "has_java", lambda java=java: java)
        report._scored(run, "test")
    assert measured == [False, True]


def test_the_controls_share_their_start_and_their_budget():
    runs = plan_runs([TABLES["yan_controls"]], "flickr8k", "photos", [], 1, Path("out"))
    later = [run.config for run in runs if len(run.config.phases) > 1]
    (start,) = (run.config for run in runs if run.experiment == "control_hier_linear")
    assert len(later) == 6 and {phase_digest(config, "mle") for config in later} == {phase_digest(start, "mle")}
    last = [list(config.phases.values())[-1] for config in later]
    assert len({(x.steps, x.batch_size, x.captions_per_image, x.learning_rate, x.schedule) for x in last}) == 1


def test_a_row_with_a_temperature_is_sampled(demo, tmp_path):
    run = Run.open(shutil.copytree(demo[0], tmp_path / "run"))
    hot = Row("Hot", "hier_pg", temperature=3)
    table = PaperTable("", ("cider",), [hot], [Claim("", hot.name, "hier_pg")])
    report.write_report({"own": table}, [PlannedRun("hier_pg", 0, run.folder, [], run.config)], tmp_path)
    found = json.loads((tmp_path / "own.json").read_text())
    greedy = run.test_report("policy_gradient")["scores"]["cider"]
    (sampled,), (claim,) = found["rows"][0]["cider_by_seed"], found["claims"]
    assert sampled < greedy / 2 and claim["difference"][0] == pytest.approx(sampled - greedy)


@pytest.mark.slow
def test_a_dry_run_names_every_experiment_and_writes_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "cache"))
    command = ["--data", "custom", "--root", folder_of(tmp_path / "photos"), "--out", tmp_path / "out", "--dry-run"]
    assert here("reproduce", *command) == 0
    output = capsys.readouterr().out
    assert "control_" not in output and here("reproduce", "yan_controls", *command) == 0
    output += capsys.readouterr().out
    unlisted = {name for name in our_experiments() if f"/{name}.yaml" not in output}
    assert unlisted == {"faster_rcnn", "faster_rcnn_small", "hier_best", "finetune", "finetune_scst", "student"}
    assert "About" in output and [path.name for path in tmp_path.iterdir()] == ["photos"]


@pytest.mark.slow
def test_a_table_from_training_to_verdicts(tmp_path, capsys, monkeypatch):
    from hierattn.training.validation import Validation

    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda run, model, folder: folder.mkdir())
    monkeypatch.setattr(Validation, "draw", lambda *_: None)
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "cache"))
    command = ["reproduce", "yan4", "--out", tmp_path, "--seeds", 1, "--set", *SMALL, *brief(mle=20)]
    assert here(*command) == 0
    table = json.loads((tmp_path / "yan4.json").read_text())
    for row in table["rows"]:
        trained = json.loads((tmp_path / "runs" / row["experiment"] / "metrics.json").read_text())["mle"]
        value, low, high = row["scores"]["standard/rouge_l"]
        assert value == pytest.approx(trained["rouge_l"]) and low <= value <= high
    assert "not run" not in capsys.readouterr().out
    for folder in (tmp_path / "cache", tmp_path / "runs" / "local_mle" / "results"):
        shutil.rmtree(folder)
    assert here(*command) == 0 and capsys.readouterr().err.count("is finished already") == 3
    assert json.loads((tmp_path / "yan4.json").read_text()) == table
