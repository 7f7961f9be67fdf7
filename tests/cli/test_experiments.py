import json

import pytest
import tensorflow as tf
from commands import SMALL, assert_same_weights, brief, here, load_config, weights

from hierattn.config.yaml_files import our_experiments
from hierattn.training.validation import Validation

pytestmark = pytest.mark.slow

METHODS = sorted(
    (name for name in our_experiments() if not name.startswith(("faster_rcnn", "finetune"))),
    key=lambda m: (len(load_config(m).phases), m),
)
#: These also draw their pictures, validate their discriminator and export.
#: For the others that would only repeat the same code, slowly.
IN_FULL = {"gan1_scst_coatt", "local_mle", "nonatt_ce", "att2all_ce"}
#: With the demo, the stored runs and the models' own tests, these reach every captioner, discriminator and objective.
DISTINCT = {*IN_FULL, "gan4_scst_joint_cider_nonatt", "gan7_gumbel_st_fm"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("experiments")


@pytest.mark.parametrize(
    "method", [m if m in DISTINCT else pytest.param(m, marks=pytest.mark.exhaustive) for m in METHODS]
)
def test_a_few_steps_of_every_experiment(method, runs, monkeypatch, tiny_model):
    if method not in IN_FULL:
        monkeypatch.setattr("hierattn.training.job.export_captioner", lambda *_: None)
        monkeypatch.setattr(Validation, "draw", lambda *_: None)
        monkeypatch.setattr(Validation, "of_discriminator", lambda _: {"discriminator_accuracy": 0.0})
    config, run = load_config(method), runs / method
    earlier = [flag for folder in runs.glob("*/metrics.json") for flag in ("--reuse", folder.parent)]
    assert (
        here("train", method, "--out", run, *earlier, "--set", *SMALL, *brief(**dict.fromkeys(config.phases, 2))) == 0
    )
    trained = [name for name, phase in config.phases.items() if phase.trains_captioner]
    assert list(json.loads((run / "metrics.json").read_text())) == trained
    found = weights(run)
    assert len({found[f"{phase}/captioner/output/w_out"].tobytes() for phase in trained}) == len(trained)
    if method in IN_FULL:
        signature = tf.saved_model.load(str(run / "saved_model")).signatures["from_features"]
        (branch,) = config.model.branches
        assert list(signature.structured_input_signature[1]) == [f"{branch}_features"]
        assert [name for name in signature.structured_outputs if "attention" in name] == [f"{branch}_attention"]
    if method == "gan1_scst_coatt":
        events = (e for path in (run / "tensorboard").iterdir() for e in tf.compat.v1.train.summary_iterator(str(path)))
        assert {value.tag for event in events for value in event.summary.value} >= {
            "scst/discriminator_score_real", "scst/discriminator_score_generated",
            "scst/discriminator_score_mismatched",
            "scst/gradient_norm", "scst/co_attention/0", "scst/global_attention/0",
        }  # fmt: skip


@pytest.mark.exhaustive
def test_a_reused_phase_equals_one_trained_again(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda *_: None)
    monkeypatch.setattr(Validation, "draw", lambda *_: None)
    settings = ["nonatt_rl", "--set", *SMALL, *brief(mle=2, scst=2)]
    here("train", "nonatt_ce", "--out", tmp_path / "first", "--set", *SMALL, *brief(mle=2))
    here("train", "--out", tmp_path / "alone", *settings)
    here("train", "--out", tmp_path / "shared", "--reuse", tmp_path / "first", *settings)
    assert "Reusing mle" in capsys.readouterr().err
    assert_same_weights(weights(tmp_path / "shared"), weights(tmp_path / "alone"))
