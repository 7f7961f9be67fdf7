"""What the commands do with a run once its photographs have been moved, and others added."""

import json
import shutil

import pytest
from commands import SMALL, assert_same_weights, brief, here, refusal, snapshot, stop_at, weights
from photos import TOY, folder_of

from hierattn.data.datasets import scenes
from hierattn.runs.run import Run
from hierattn.training.validation import Validation

pytestmark = pytest.mark.slow


def command(root, out, *settings):
    own = [*TOY, *SMALL[1:], *brief(mle=6), *settings]
    return ["train", "nonatt_ce", "--data", "custom", "--root", root, "--out", out, "--set", *own]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A run on 30 photographs; and a folder that has those under other names, with 30 more."""
    folder = tmp_path_factory.mktemp("split")
    assert here(*command(folder_of(folder / "photos", 30), folder / "run")) == 0
    (folder / "later").mkdir()
    for number in range(60):
        scenes.draw(number).save(folder / "later" / f"{1000 - number}.png")
    (folder / "later/captions.json").write_text(json.dumps({f"{1000 - n}.png": scenes.captions(n) for n in range(60)}))
    return folder


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda run, model, folder: folder.mkdir())
    monkeypatch.setattr(Validation, "draw", lambda *_: None)


def splits_by_content(run):
    return {image.content: image.split for image in Run.read(run).split.images}


def test_evaluate_scores_the_runs_own_test_images(first, tmp_path, capsys):
    other = ["--data", "custom", "--root", first / "later", "--set", "data.split_seed=7"]
    assert here("evaluate", first / "run", "--json", "--no-meteor", "--out", tmp_path / "found.json", *other) == 0
    assert json.loads(capsys.readouterr().out).items() >= Run.read(first / "run").metrics()["mle"].items()
    assert json.loads((tmp_path / "found.json").read_text()) == Run.read(first / "run").test_captions("mle")


def test_start_from_keeps_it_and_compare_pairs_the_moved_images(first, tmp_path, capsys):
    further = tmp_path / "further"
    assert here(*command(first / "later", further, "data.split_seed=7"), "--start-from", first / "run") == 0
    before, after = splits_by_content(first / "run"), splits_by_content(further)
    assert before.items() < after.items() and len(after) == 60
    capsys.readouterr()
    assert here("compare", first / "run", further, "--json", "--no-meteor", "--html", tmp_path / "page.html") == 0
    assert json.loads(capsys.readouterr().out)["images"] == list(before.values()).count("test")


def test_a_stopped_run_ends_the_same_after_a_move_that_lost_its_records(first, tmp_path, monkeypatch, capsys):
    stop_at(monkeypatch, "mle", 2)
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "cache"))
    assert here(*command(first / "photos", tmp_path / "run")) == 143
    shutil.rmtree(tmp_path / "cache")
    assert here(*command(first / "later", tmp_path / "run")) == 0
    assert "without the 30 that were added" in capsys.readouterr().err
    assert_same_weights(weights(tmp_path / "run"), weights(first / "run"))


def test_resume_needs_neither_the_command_nor_the_photographs(first, tmp_path, monkeypatch, capsys):
    photos, run = shutil.copytree(first / "photos", tmp_path / "photos"), tmp_path / "run"
    stop_at(monkeypatch, "mle", 2)
    assert here(*command(photos, run)) == 143
    before = snapshot(run)
    assert "train --resume" in refusal(capsys, *command(photos, run, "model.units=9"))
    assert "model.units: 8 -> 9" in refusal(capsys, "train", "--resume", run, "--set", "model.units=9")
    assert snapshot(run) == before
    shutil.rmtree(photos)
    assert here("train", "--resume", run, "--set", "runtime.checkpoint_seconds=9") == 0
    assert_same_weights(weights(run), weights(first / "run"))


def test_ready_made_records_that_hold_out_training_images_are_refused(first, tmp_path, capsys):
    data = ["--data", "custom", "--root", first / "photos", "--set", *TOY, "data.split_seed=7"]
    assert here("prepare", "--out", tmp_path, *data) == 0
    assert "was trained on" in refusal(capsys, "evaluate", first / "run", "--data", "records", "--root", tmp_path)
