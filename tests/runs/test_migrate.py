"""What each release stored must give the same captions, and resume, export and start another run."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from commands import here, refusal, snapshot, stop_at, weights

import hierattn
from hierattn.data.datasets import scenes
from hierattn.runs.run import Run
from hierattn.training.validation import Validation

pytestmark = pytest.mark.slow

RUNS = {
    "fd1f591": ["hier_pg", "global_sentence", "local_mle", "context_co_attention", "nonatt_joint", "att2all_ce",
                "sentinel_ce", "own_photos"],
    "1dafe1d": ["hier_pg", "own_experiment", "finetune"],
    "46a0232": ["hier_pg", "own_experiment", "finetune", "context_co_attention"],
}  # fmt: skip
#: finetune.yaml has other values today. The changelog says to set these, to reuse a run of 1dafe1d.
EARLIER_FINETUNE = [
    "model.kind=smolvlm-256m", "data.held_out=0.1", "neighbours=false", "phases.refit=null", "phases.mle.epochs=4",
    "phases.mle.min_steps=100", "phases.mle.max_steps=1500", "decoding={beam: 1, length_penalty: 1}",
    "model.detach_prompt=false", "phases.mle.shrink=false",
]  # fmt: skip
PICTURES = [scenes.draw(number) for number in range(100, 104)]


def runs(*names):
    return pytest.mark.parametrize(("release", "name"), [name.split("/") for name in names])


EVERY_RUN = runs(*(f"{release}/{name}" for release, names in RUNS.items() for name in names))


@pytest.fixture
def expected(release, tmp_path, monkeypatch):
    """Unpacks the release's archive, goes there, and gives each run's command and captions."""
    with tarfile.open(Path(__file__).parents[1] / "released" / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in tmp_path.glob("*/*.json"):  # Their paths are those of the folder where the archive was made.
        path.write_text(path.read_text("utf-8").replace("/tmp/hierattn-release", tmp_path.as_posix()), "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HIERATTN_MODELS", str(tmp_path / "models"))
    monkeypatch.setattr(Validation, "draw", lambda *_: None)
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.fixture
def no_export(monkeypatch):
    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda *_: None)


def assert_close_weights(ours, theirs):
    assert ours and ours.keys() == theirs.keys()
    # Another processor rounds otherwise, and Adam magnifies that where a gradient is nearly zero.
    assert np.quantile(np.concatenate([np.abs(ours[k] - theirs[k]).ravel() for k in ours]), 0.98) < 2e-5


@EVERY_RUN
def test_a_finished_run_gives_the_same_captions_and_is_left_as_it_is(name, expected, capsys):
    before, captioner = snapshot(Path(name)), hierattn.Captioner.load(name)
    assert captioner.caption(PICTURES) == expected[name]["captions"]
    if name in ("own_experiment", "context_co_attention"):
        assert captioner.caption(PICTURES, beam=2) == expected[name]["beam_captions"]
    assert here(*expected[name]["command"], "--out", name) == 0 and "finished already" in capsys.readouterr().err
    assert snapshot(Path(name)) == before


@runs("fd1f591/hier_pg", "1dafe1d/hier_pg")
def test_other_settings_and_other_methods_are_refused(name, expected, capsys):
    command = expected[name]["command"]
    assert "model.units: 8 -> 9" in refusal(capsys, *command, "model.units=9", "--out", name)
    for other in ("hier_pg_global", "hier_pg_baseline"):
        assert "other settings" in refusal(capsys, "train", other, *command[2:], "--out", name)
    Path("mine.yaml").write_text("extends: hier_pg\nmodel: {output: linear}\n")
    assert "model.output: deep -> linear" in refusal(capsys, "train", "mine.yaml", *command[2:], "--out", name)


@runs("fd1f591/hier_pg", "1dafe1d/own_experiment", "1dafe1d/finetune", "46a0232/own_experiment")
def test_a_stopped_run_ends_as_the_release_ended_it(name, expected, no_export, capsys):
    stopped = Path(f"{name}_stopped")
    if name == "own_experiment":  # Its split must then be recovered without its records.
        shutil.rmtree("cache")
    assert here(*expected[name]["command"], "--out", stopped) == 0 and "Resuming" in capsys.readouterr().err
    assert_close_weights(weights(stopped), weights(Path(name)))
    ours, theirs = (Run.open(folder) for folder in (stopped, name))
    assert (ours.config, ours.fingerprint) == (theirs.config, theirs.fingerprint)
    assert sorted(x[:4] for x in ours.split.images) == sorted(x[:4] for x in theirs.split.images)
    for phase, scores in theirs.metrics().items():
        assert {key: ours.metrics()[phase][key] for key in scores} == pytest.approx(scores)


@runs("fd1f591/own_photos")
def test_a_run_whose_files_read_differently_today_resumes_from_its_records(name, expected, no_export, monkeypatch):
    """fd1f591 ignored the folders train/ and test/. The run is also stopped again, after it has been upgraded."""
    command = [*expected[name]["command"], "--out", f"{name}_stopped"]
    stop_at(monkeypatch, "mle", 5)
    assert here(*command) == 143 and here(*command) == 0
    ours, theirs = (Run.open(folder) for folder in (f"{name}_stopped", name))
    assert (ours.config, ours.fingerprint) == (theirs.config, theirs.fingerprint)
    assert [x["image_id"] for x in ours.test_captions("scst")] == [x["image_id"] for x in theirs.test_captions("scst")]


@runs("fd1f591/detector")
def test_a_stopped_detector_resumes(name, expected, capsys):
    pytest.importorskip("official")
    assert here(*expected[name]["command"], "--out", "detector_stopped") == 0
    assert "Resuming detector at step 2" in capsys.readouterr().err
    ours, theirs = (
        tf.train.load_checkpoint(f"{n}/saved_model/variables/variables") for n in ("detector_stopped", name)
    )
    names = [name for name in theirs.get_variable_to_shape_map() if name.startswith("weights")]
    # Its sampling of boxes is not seeded by the step, so the last two steps are only nearly the same.
    assert names and all(np.abs(ours.get_tensor(name) - theirs.get_tensor(name)).max() < 0.01 for name in names)


@runs("fd1f591/own_photos", "1dafe1d/own_experiment")
def test_evaluate_gives_the_stored_scores(name, expected, capsys):
    data = ["--data", "custom", "--root", "loose"] if name == "own_experiment" else []
    assert here("evaluate", name, "--json", "--no-meteor", *data) == 0
    scores, stored = json.loads(capsys.readouterr().out), list(Run.open(name).metrics().values())[-1]
    assert {key: scores[key] for key in stored} == pytest.approx(stored)


@runs("fd1f591/local_mle", "1dafe1d/own_experiment")
def test_export(name, expected):
    assert here("export", name) == 0
    images = [tf.io.encode_png(np.asarray(picture)) for picture in PICTURES]
    found = tf.saved_model.load(f"{name}/export").signatures["serving_default"](images=tf.stack(images))
    assert [text.decode() for text in found["caption"].numpy()] == expected[name]["captions"]


@runs("fd1f591/context_co_attention", "1dafe1d/finetune")
def test_reuse_takes_every_phase(name, expected, no_export, capsys):
    earlier_gumbel = ["--set", "phases.gumbel.temperature=0.5", "phases.gumbel.feature_matching=1"]
    earlier = EARLIER_FINETUNE if name == "finetune" else earlier_gumbel
    assert here(*expected[name]["command"], *earlier, "--reuse", name, "--out", "new") == 0
    assert capsys.readouterr().err.count("Reusing") == len(Run.open(name).config.phases)
    assert_close_weights(weights(Path("new")), weights(Path(name)))


@runs("fd1f591/local_mle", "1dafe1d/own_experiment", "46a0232/own_experiment")
def test_start_from_keeps_the_weights_and_the_split(name, expected, no_export):
    command = [*expected[name]["command"], "phases.mle={steps: 1, learning_rate: 1.0e-9}", "evaluation.test=false"]
    assert here(*command, "--start-from", name, "--out", "new") == 0
    assert_close_weights(weights(Path("new")), weights(Path(name)))
    assert {x[:4] for x in Run.open("new").split.images} == {x[:4] for x in Run.open(name).split.images}


@runs("1dafe1d/own_experiment")
def test_a_split_that_is_recovered_after_photographs_were_added_holds_out_no_training_image(name, expected):
    trained = {image.id for image in Run.open(name).split.images if image.split == "train"}
    shutil.rmtree("cache")
    for number in range(30, 90):
        scenes.draw(number).save(f"loose/{number}.png")
    Path("loose/captions.json").write_text(json.dumps({f"{n}.png": scenes.captions(n)[:2] for n in range(90)}))
    held_out = {image.id for image in Run.open(name).split.images if image.split != "train"}
    assert len(trained) == 24 and held_out and not held_out & trained


@runs("fd1f591/sentinel_ce")
def test_a_new_run_begins_as_the_release_began_it(name, expected, no_export):
    """It has the same first values, batches and dropout masks, so published scores can be reproduced."""
    assert here(*expected[name]["command"], "evaluation.test=false", "--out", "new") == 0
    ours, theirs = (Run.open(folder).result("mle")["training"][0] for folder in ("new", name))
    assert ours == pytest.approx(theirs, rel=1e-3)
