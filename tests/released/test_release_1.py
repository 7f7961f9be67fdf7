"""What release 1 stored must open, resume, export and lend its weights in every later one."""

import dataclasses
import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from commands import here, refusal, snapshot, weights

import hierattn
from hierattn.config import yaml_files
from hierattn.config.convert import flatten
from hierattn.config.schema import Config, Detector, Phase
from hierattn.data import scenes
from hierattn.runs.lineage import lineage
from hierattn.runs.run import Run

pytestmark = pytest.mark.slow

ARCHIVE = Path(__file__).with_name("release_1.tar.xz")
RUNS = ["hier_pg", "global_sentence", "local_mle", "context_co_attention", "nonatt_joint", "att2all_ce",
        "sentinel_ce", "own_photos"]  # fmt: skip
PICTURES = [scenes.draw(number) for number in range(100, 104)]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    for path in folder.glob("*/*.json"):  # The paths in them are those of where the archive was made.
        path.write_text(path.read_text("utf-8").replace("/tmp/hierattn-release", folder.as_posix()), "utf-8")
    return folder


@pytest.fixture
def expected(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)
    monkeypatch.setitem(os.environ, "HIERATTN_CACHE", str(unpacked / "cache"))
    return json.loads((unpacked / "expected.json").read_text())


@pytest.fixture
def changed_experiments(tmp_path, monkeypatch):
    """As a later release may ship them."""
    folder = shutil.copytree(yaml_files.EXPERIMENTS, tmp_path / "experiments")
    text = (folder / "hier_mle.yaml").read_text()
    (folder / "hier_mle.yaml").write_text(text.replace("gate: true", "gate: false"))
    monkeypatch.setattr(yaml_files, "EXPERIMENTS", folder)


@pytest.mark.parametrize("name", RUNS)
def test_the_same_captions_and_lineage(name, expected):
    captioner, run = hierattn.Captioner.load(name), Run.open(name)
    assert captioner.caption(PICTURES) == expected[name]["captions"]
    if name in ("hier_pg", "context_co_attention"):
        assert captioner.caption(PICTURES, beam=2) == expected[name]["beam_captions"]
    for phase in run.config.phases:
        assert lineage(run.config, run.fingerprint, phase) == run.result(phase)["lineage"]


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_is_left_as_it_is(name, expected, changed_experiments, capsys):
    before = snapshot(Path(name))
    assert here(*expected[name]["command"], "--out", name) == 0 and "finished already" in capsys.readouterr().err
    assert snapshot(Path(name)) == before


def test_other_settings_are_still_refused(expected, changed_experiments, capsys):
    command = expected["hier_pg"]["command"]
    assert "seed: 0 -> 3" in refusal(capsys, *command, "seed=3", "--out", "hier_pg")
    assert "other settings" in refusal(capsys, "train", "hier_pg_global", *command[2:], "--out", "hier_pg")


def assert_close_weights(ours, theirs):
    assert ours.keys() == theirs.keys()
    # Another processor rounds otherwise, and Adam magnifies that where a gradient is nearly zero.
    assert np.quantile(np.concatenate([np.abs(ours[k] - theirs[k]).ravel() for k in ours]), 0.98) < 2e-5


@pytest.mark.parametrize("name", ["hier_pg", "own_photos"])
def test_a_stopped_run_ends_as_the_release_ended_it(name, expected, changed_experiments, capsys):
    stopped = Path(f"{name}_stopped")
    assert here(*expected[name]["command"], "--out", stopped) == 0 and "Resuming" in capsys.readouterr().err
    assert_close_weights(weights(stopped), weights(Path(name)))
    ours, theirs = (Run.open(folder) for folder in (stopped, name))
    assert ours.fingerprint == theirs.fingerprint and ours.release == 1
    assert ours.metrics() == {phase: pytest.approx(scores) for phase, scores in theirs.metrics().items()}


def test_a_stopped_detector_resumes(expected, capsys):
    pytest.importorskip("official")
    assert here(*expected["detector"]["command"], "--out", "detector_stopped") == 0
    assert "Resuming detector at step 2" in capsys.readouterr().err
    ours, theirs = (
        tf.train.load_checkpoint(f"{n}/saved_model/variables/variables") for n in ("detector_stopped", "detector")
    )
    names = [name for name in theirs.get_variable_to_shape_map() if name.startswith("weights")]
    # Its sampling of boxes is not seeded by the step, so the last two steps are only nearly the same.
    assert names and all(np.abs(ours.get_tensor(name) - theirs.get_tensor(name)).max() < 0.01 for name in names)


@pytest.mark.parametrize("name", ["hier_pg", "own_photos"])
def test_evaluate_gives_the_stored_scores(name, expected, tmp_path, capsys):
    assert here("evaluate", name, "--json", "--no-meteor", "--out", tmp_path / "captions.json") == 0
    scores, stored = json.loads(capsys.readouterr().out), list(Run.open(name).metrics().values())[-1]
    assert {key: scores[key] for key in stored} == pytest.approx(stored)


def test_export(expected, tmp_path):
    assert here("export", "hier_pg", "--out", tmp_path / "export") == 0
    images = [tf.io.encode_png(np.asarray(picture)) for picture in PICTURES]
    found = tf.saved_model.load(str(tmp_path / "export")).signatures["serving_default"](images=tf.stack(images))
    assert [text.decode() for text in found["caption"].numpy()] == expected["hier_pg"]["captions"]


@pytest.mark.parametrize("name", ["hier_pg", "context_co_attention"])
def test_reuse_takes_every_phase(name, expected, tmp_path, capsys):
    """A new run takes today's experiment file, whose demo has another discriminator, so the stored one is asked for."""
    stored = Run.open(name).config.discriminator
    same = [f"discriminator.{key}={getattr(stored, key)}" for key in ("mismatched", "center", "learning_rate")]
    assert here(*expected[name]["command"], *same, "--reuse", name, "--out", tmp_path) == 0
    ours = Run.open(tmp_path).metrics()
    assert all(0 <= scores.pop("self_retrieval") <= 100 for scores in ours.values())
    assert capsys.readouterr().err.count("Reusing") == 3
    assert ours == {phase: pytest.approx(scores) for phase, scores in Run.open(name).metrics().items()}


def test_start_from(expected, tmp_path):
    command = [*expected["local_mle"]["command"], "phases.mle={steps: 1, learning_rate: 1.0e-9}"]
    assert here(*command, "--start-from", "local_mle", "--out", tmp_path) == 0
    assert_close_weights(weights(tmp_path), weights(Path("local_mle")))


def test_a_new_run_begins_as_the_release_began_it(expected, tmp_path):
    """The first values, the batches and the dropout masks."""
    assert here(*expected["sentinel_ce"]["command"], "--out", tmp_path) == 0
    ours, theirs = (Run.open(folder).result("mle")["training"][0] for folder in (tmp_path, "sentinel_ce"))
    assert ours == pytest.approx(theirs, rel=1e-3)


def test_no_default_has_changed():
    now = {"config": Config(), "phase": Phase(), "detector": Detector()}
    now = dict(flatten({key: dataclasses.asdict(value) for key, value in now.items()}))
    released = json.loads(ARCHIVE.with_name("defaults_1.json").read_text())
    assert {key: now[key] for key in released} == released
