"""A student of the demo's captioner, and an ensemble."""

import json

import pytest
from commands import here, refusal
from photos import TOY

import hierattn
from hierattn.data.datasets import scenes
from hierattn.runs.run import Run


@pytest.mark.exhaustive
def test_a_student_learns_its_teachers_captions_and_carries_on(demo, tmp_path, capsys):
    (photos := tmp_path / "photos").mkdir()
    for number in range(24):
        scenes.draw(number).save(photos / f"{number}.png")
    sizes = "model={embedding: 16, units: 16, local_units: 16, projection: 16, objects: 6}"
    both_branches = ["model.kind=hierarchical", "data.local_encoder.geometry=true"]
    settings = [*TOY, *both_branches, sizes, "phases.mle={steps: 40, validations: 1}"]
    command = ["distill", demo[0], photos, "--out", tmp_path / "student", "--num", 2, "--set", *settings]
    assert "did you mean" in refusal(capsys, *command, "model.unit=3") and not (tmp_path / "student").exists()
    assert here(*command) == 0 and "too few for a useful score" in capsys.readouterr().out
    run, taught = Run.open(tmp_path / "student"), (tmp_path / "student/teacher.csv").read_text("utf-8-sig")
    assert len(run.split.images) == 24 and run.widths["local"] == Run.open(demo[0]).widths["local"] + 32
    words = hierattn.Captioner.load(run.folder).caption(photos / "0.png").split()
    assert len(words) > 2 and set(words) <= set(taught.replace(",", " ").split())
    assert here(*command) == 0 and "finished already" in capsys.readouterr().err
    assert "same encoders" in refusal(capsys, "caption", demo[0], photos, "--ensemble", run.folder)


def test_an_ensemble_of_a_run_with_itself_is_that_run(demo, capsys, tmp_path):
    scores = []
    for extra in ([], ["--ensemble", demo[0]]):
        assert here("evaluate", demo[0], "--json", "--no-meteor", "--out", tmp_path / "captions.json", *extra) == 0
        scores.append(json.loads(capsys.readouterr().out)["cider"])
    assert scores[0] == pytest.approx(scores[1], abs=1)
    captioner = hierattn.Captioner.load([demo[0], demo[0]])
    assert len(captioner.caption(scenes.draw(0), max_words=3).split()) <= 3
