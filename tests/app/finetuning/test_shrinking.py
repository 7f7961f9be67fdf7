"""Keeping a share of what a phase has learnt."""

import numpy as np
import pytest
import tiny
from commands import SMALL, assert_same_weights, here, stop_at, weights

from hierattn.app.finetuning.shrinking import best_strength
from hierattn.models.weights import arrays
from hierattn.runs.run import Run
from hierattn.training.validation import Validation


@pytest.mark.parametrize(("ideal", "expected"), [(1.3, 1.0), (0.55, 0.5), (0.08, 0.1), (-0.3, 0.0)])
def test_the_strength_with_the_least_loss_is_found_and_the_model_is_left_as_trained(ideal, expected):
    model = tiny.captioner(tiny.settings("global"), fused=False).model
    trained = arrays(model)
    start = {name: x - 1 for name, x in trained.items()}

    def loss():
        return sum(np.square(x - start[name] - ideal).sum() for name, x in arrays(model).items())

    assert best_strength(model, start, loss) == expected
    np.testing.assert_equal(arrays(model), trained)


@pytest.mark.exhaustive
def test_a_phase_keeps_the_weights_on_the_way_back_to_its_start_even_when_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(Validation, "draw", lambda *_: None)
    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda *_: None)
    monkeypatch.setattr("hierattn.app.finetuning.shrinking.best_strength", lambda *_: 0.25)

    def train(name, shrink):
        phases = [
            "phases.mle={steps: 2, validations: 1}",
            f"phases.more={{objective: mle, steps: 4, validations: 1, shrink: {shrink}}}",
        ]
        return here("train", "global_mle", "--out", tmp_path / name, "--set", *SMALL, *phases, "evaluation.test=false")

    assert train("whole", False) == train("shrunk", True) == 0
    whole, shrunk = Run.open(tmp_path / "whole"), Run.open(tmp_path / "shrunk")
    for name, x in shrunk.weights("captioner", "more").items():
        first, last = (whole.weights("captioner", key)[name] for key in ("mle", "more"))
        np.testing.assert_allclose(x, 0.75 * first + 0.25 * last, atol=1e-6)
    stop_at(monkeypatch, "more", 2)
    assert train("stopped", True) == 143 and train("stopped", True) == 0
    assert_same_weights(weights(tmp_path / "stopped"), weights(tmp_path / "shrunk"))
