import pytest
from commands import SMALL, assert_same_weights, here, weights
from photos import TOY, folder_of

from hierattn.config.phases import MlePhase
from hierattn.training.step import Update
from hierattn.training.validation import Validation


@pytest.mark.slow
def test_a_refit_takes_over_the_traced_update_and_ends_as_with_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(Validation, "draw", lambda *_: None)
    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda *_: None)
    traces, trace = [], Update._update
    monkeypatch.setattr(Update, "_update", lambda *arguments: traces.append(1) or trace(*arguments))
    photos = folder_of(tmp_path / "photos", 12)
    settings = [
        *SMALL,
        *TOY,
        "evaluation.test=false",
        "phases.mle={steps: 3, batch_size: 4, captions_per_image: 1, validations: 1}",
        "phases.refit={objective: mle, refit: true, steps: 2, batch_size: 4, learning_rate: 0.01}",
    ]

    def count_traces(name):
        traces.clear()
        data = ["--data", "custom", "--root", photos]
        assert here("train", "global_mle", *data, "--out", tmp_path / name, "--set", *settings) == 0
        return len(traces)

    assert count_traces("shared") == 1
    monkeypatch.setattr(MlePhase, "without_schedule", lambda phase: phase)
    assert count_traces("apart") == 2
    assert_same_weights(weights(tmp_path / "shared"), weights(tmp_path / "apart"))
