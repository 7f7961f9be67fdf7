"""The papers' tables, as the studies that `reproduce` runs."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from commands import SMALL, brief, here
from photos import folder_of

from hierattn.config.loading import Request
from hierattn.config.phases import PHASES
from hierattn.config.yaml_files import our_experiments, our_studies
from hierattn.runs.reuse import phase_digest
from hierattn.studies.definition import read_study
from hierattn.studies.diagnostics import resampled_gradients
from hierattn.studies.plan import StudyPlan


def planned(name, *request):
    plan = StudyPlan(Path("out"), Request(None, *request))
    plan.add({name: read_study(name)[1]}, Path())
    return {run.name: run.config for run in plan.runs}


def test_gradient_figures_equal_those_of_the_single_steps():
    norms = np.random.default_rng(0).gamma(2, size=25)
    spans = {end: norms[start:end] for start, end in ((0, 10), (10, 20), (20, 25))}
    points = [{"step": n, "gradient_norm": x.mean(), "gradient_norm_deviation": x.std()} for n, x in spans.items()]
    config = SimpleNamespace(phases={"scst": PHASES.settings("scst")})
    run = SimpleNamespace(config=config, result=lambda _: {"training": points})
    assert [x[0] for x in resampled_gradients(run).values()] == pytest.approx([norms.mean(), norms.std()])


def test_the_controls_share_their_start_and_their_budget():
    runs = planned("yan7", "flickr8k", "photos") | planned("yan_controls", "flickr8k", "photos")
    later = [config for config in runs.values() if len(config.phases) > 1 and not config.seed]
    start = phase_digest(runs["hier_mle"], "mle")
    assert len(later) == 10 and {phase_digest(config, "mle") for config in later} == {start}
    last = [list(config.phases.values())[-1] for config in later]
    assert len({(x.steps, x.batch_size, x.captions_per_image, x.learning_rate, x.schedule) for x in last}) == 1


def test_a_claim_stands_in_one_table():
    studies = [read_study(name)[1] for name in our_studies()]
    pairs = [(frozenset([x.higher, x.lower]), x.metric) for study in studies for x in study.claims]
    assert len(set(pairs)) == len(pairs)


def test_seeds_count_from_the_one_given():
    runs = planned("yan4", None, None, ["seed=1"])
    assert [config.seed for name, config in runs.items() if name.startswith("hier_mle")] == [1, 2, 3, 4]


def test_every_experiment_of_the_papers_is_in_a_table():
    listed = {variant.experiment for name in our_studies() for variant in read_study(name)[1].variants.values()}
    others = {"faster_rcnn", "faster_rcnn_small", "hier_best", "finetune", "finetune_scst", "student"}
    assert set(our_experiments()) - listed == others


@pytest.mark.slow
def test_a_dry_run_names_the_runs_and_writes_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "cache"))
    command = ["--data", "custom", "--root", folder_of(tmp_path / "photos"), "--out", tmp_path / "out", "--dry-run"]
    assert here("reproduce", *command) == 0
    output = capsys.readouterr().out
    assert "hier_pg_tuned" not in output and "gan6_gumbel_st-seed2" in output and "of memory" in output
    (shared,) = (line for line in output.splitlines() if line.startswith("hier_pg "))
    assert "discriminator, policy_gradient" in shared and "mle" not in shared
    assert here("train", "hier_pg", *command) == 0
    output = capsys.readouterr().out
    assert "model.units" in output and "of memory" in output and "for the records" in output
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


@pytest.mark.exhaustive
def test_a_table_from_training_to_verdicts_and_figures(tmp_path, capsys):
    command = ["reproduce", "yan8", "--out", tmp_path, "--seeds", 1]
    command += ["--set", *SMALL, *brief(mle=20, discriminator=2, policy_gradient=2)]
    assert here(*command) == 0
    table = json.loads((tmp_path / "yan8.json").read_text())
    trained = json.loads((tmp_path / "runs/hier_pg/metrics.json").read_text())["policy_gradient"]
    value, low, high = table["rows"][-1]["scores"]["standard/rouge_l"]
    assert value == pytest.approx(trained["rouge_l"]) and low <= value <= high
    assert "| Google NIC |  | published | 66.6 |" in capsys.readouterr().out and (tmp_path / "yan_fig8.png").exists()
    shutil.rmtree(tmp_path / "scores")
    assert here(*command) == 0 and "is finished already" in capsys.readouterr().err
    assert json.loads((tmp_path / "yan8.json").read_text()) == table
