from unittest.mock import MagicMock

import numpy as np
import pytest
from commands import REPOSITORY, SMALL, brief, here, refusal

from hierattn.config.phases import PHASES
from hierattn.runs.data import own_records
from hierattn.runs.run import Run
from hierattn.system.errors import Stopped
from hierattn.training.phase import PhaseLoop
from hierattn.training.validation import Validation

SETTINGS = [*SMALL, *brief(mle=3, further_mle=4), "model.kind=global", "model.word_prior=true", "evaluation.test=false"]


@pytest.mark.slow
def test_a_resumed_phase_keeps_adjusted_weights_and_trains_on_without_them(tmp_path, monkeypatch):
    scores = iter([*range(5), Stopped(2), 5])  # They rise, so a phase keeps its last weights.

    def validate(*_):
        if isinstance(cider := next(scores), Stopped):
            raise cider
        return {"cider": cider, "loss": 0, "mean_length": 0, "dangling": 0}

    monkeypatch.setattr(Validation, "of_captioner", validate)
    monkeypatch.setattr(Validation, "loss", lambda _: {})
    monkeypatch.setattr(Validation, "draw", lambda *_: None)
    monkeypatch.setattr("hierattn.training.job.Job.export", lambda _: None)
    monkeypatch.setattr("hierattn.cli.train.report", str)
    plain, adjusted = tmp_path / "plain", tmp_path / "adjusted"
    assert here("train", "hier_mle_longer", "--out", plain, "--set", *SETTINGS) == 0
    own = [f"phases.further_mle.{x}" for x in ("logit_adjustment=0.2", "validations=2")]
    command = ["train", "hier_mle_longer", "--out", adjusted, "--reuse", plain, "--set", *SETTINGS, *own]
    assert here(*command, "runtime.checkpoint_seconds=0") == 130 and here(*command) == 0

    run = Run.read(plain)
    trained = run.weights("captioner")
    captions = [run.vocabulary.encode(text) for texts in own_records(run).captions["train"].values() for text in texts]
    prior = np.log(1.1 + np.bincount(np.concatenate([ids for ids in captions if ids])))
    for name, kept in Run.read(adjusted).weights("captioner").items():
        change = kept - trained[name]
        if name == "output/b_out":  # A softmax ignores what is added to every word.
            change, prior = change - change.mean(), prior - prior.mean()
        np.testing.assert_allclose(change, -0.2 * prior if name == "output/b_out" else 0, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("objective, shares", [("mle", [0.2]), ("discriminator", [])])
def test_only_a_phase_that_trains_the_captioner_adjusts_it(objective, shares, monkeypatch):
    monkeypatch.setattr("hierattn.training.phase.adjusted", adjusted := MagicMock())
    loop = MagicMock(phase=PHASES.settings("mle", objective=objective, logit_adjustment=0.2))
    PhaseLoop.validate(loop)
    assert [call.args[1] for call in adjusted.call_args_list] == shares and loop._validate.call_count == 1


@pytest.mark.slow
def test_a_captioner_without_a_word_prior_cannot_be_adjusted(tmp_path, capsys):
    command = ["train", REPOSITORY / "examples/transformer.yaml", "--out", tmp_path, "--set", *SMALL]
    message = refusal(capsys, *command, "model.word_prior=true", "phases.mle.logit_adjustment=0.2")
    assert "logit_adjustment needs the word prior" in message
