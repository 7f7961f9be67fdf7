"""Presets and local folders stand wherever `smolvlm` does."""

import dataclasses
import json

import numpy as np
import pytest
import tensorflow as tf
import tiny_smolvlm
from commands import here, load_config, refusal
from photos import folder_of
from safetensors.numpy import load_file, save_file

import hierattn
from hierattn.app.captioning.sources import open_source
from hierattn.app.pretrained import finding as pretrained
from hierattn.app.pretrained.smolvlm.llama import DecoderBlock
from hierattn.data.datasets import scenes
from hierattn.runs.restoring import load_captioner
from hierattn.runs.run import Run
from hierattn.training.validation import Validation

pytestmark = pytest.mark.usefixtures("tiny_model")


@pytest.fixture
def folder(tmp_path):
    return tiny_smolvlm.write(tmp_path, "my model", seed=1)


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def logits(name):
    run = open_source(name)
    inputs = {"global_features": np.ones((1, 16, 32)), "tokens": np.array([[5, 6, 7, 8]])}
    return load_captioner(run)(inputs).numpy()


def test_a_run_stores_the_preset_and_the_prompt_and_gets_that_presets_encoder():
    for kind, preset in (("smolvlm", "smolvlm-500m"), ("smolvlm-256m", "smolvlm-256m")):
        config = load_config("finetune", "custom", ".", [f"model.kind={kind}"])
        assert config.model.kind == config.data.global_encoder.kind == preset and "caption" in config.model.prompt
    with pytest.raises(hierattn.UserError, match="smolvlm-256m needs its own encoder"):
        load_config("finetune", "custom", ".", ["model.kind=smolvlm-256m", "data.global_encoder.kind=smolvlm"])


def test_the_config_of_transformers_5_gives_the_same_model(folder):
    expected = logits(folder)

    def as_in_transformers_5(config):
        text = config["text_config"]
        text["rope_parameters"] = {"rope_type": "default", "rope_theta": text.pop("rope_theta")}

    edit_config(folder, as_in_transformers_5)
    np.testing.assert_array_equal(logits(folder), expected)
    assert np.abs(expected - logits("smolvlm")).max() > 0.1


def test_an_edit_to_the_keras_block_reaches_the_captions(monkeypatch, capsys):
    def caption(**choices):
        return hierattn.Captioner.load("smolvlm").caption(scenes.draw(0), beam=1, max_tokens=4, **choices)

    before, call = caption(), DecoderBlock.call
    assert "has been changed" not in capsys.readouterr().err
    monkeypatch.setattr(DecoderBlock, "call", lambda self, x, context: call(self, x[:, ::-1], context))
    assert caption() != before and "has been changed" in capsys.readouterr().err
    with pytest.raises(hierattn.UserError, match="make your change in fused.py too"):
        caption(prompt="Name it.")


def test_a_detached_prompt_gives_the_same_logits_and_takes_no_gradient():
    run, features, found = open_source("smolvlm"), tf.ones([1, 16, 32]), {}
    for detached in (False, True):
        model = run.family.build(
            run, dataclasses.replace(run.config.model, rank=2, detach_prompt=detached), 0, "float32"
        )
        with tf.GradientTape() as tape:
            tape.watch(features)
            output = model.teacher_force(model.encode({"global": features}), tf.constant([[[5, 6, 7]]]))[0]
        of_features, *of_adapters = tape.gradient(output, [features, *model.trainable_weights])
        assert (of_features is None) == detached and tf.linalg.global_norm(of_adapters) > 0
        found[detached] = output
    np.testing.assert_array_equal(found[True], found[False])


def test_a_tied_output_matrix_is_the_embedding(folder):
    weights = load_file(folder / "model.safetensors")
    save_file(
        weights | {"lm_head.weight": weights["model.text_model.embed_tokens.weight"]}, folder / "model.safetensors"
    )
    expected = logits(folder)
    save_file({k: x for k, x in weights.items() if k != "lm_head.weight"}, folder / "model.safetensors")
    np.testing.assert_array_equal(logits(folder), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda config: config.update(model_type="llava"), "architecture llava"),
        (lambda config: config["text_config"].update(model_type="qwen2"), "text_config.model_type is qwen2"),
        (lambda config: config["text_config"].update(rope_scaling={"rope_type": "llama3"}), "rope_type is llama3"),
        (lambda config: config["text_config"].update(num_hidden_layers=3), "lacks model.text_model.layers.2"),
        (lambda config: config["text_config"].update(intermediate_size=8), "does not fit its config.json"),
        (lambda config: config.pop("vision_config"), "vision_config is absent"),
    ],
    ids=range(6),
)
def test_another_architecture_is_named_in_one_line(folder, change, cause, tmp_path, capsys):
    scenes.draw(0).save(tmp_path / "a.png")
    edit_config(folder, change)
    assert cause in refusal(capsys, "caption", folder, tmp_path / "a.png")


@pytest.mark.slow
def test_a_folder_is_fine_tuned_and_its_run_keeps_it(folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Validation, "draw", lambda *_: None)
    photos, run = folder_of(tmp_path / "photos", 8), tmp_path / "run"
    settings = [
        f"model.kind={folder}",
        "phases.mle={steps: 2, validations: 1}",
        "phases.refit=null",
        "neighbours=false",
        "evaluation.test=false",
    ]
    assert here("train", "finetune", "--data", "custom", "--root", photos, "--out", run, "--set", *settings) == 0
    assert load_config("finetune", "custom", ".", [f"start_from={run}"]).model.kind == str(folder)
    assert Run.read(run).encoders["global"] == pretrained.find(str(folder)).identity()
    assert here("caption", run, photos / "images/0.png") == 0
    tiny_smolvlm.write(tmp_path, "my model", seed=2)
    assert "was trained with the encoders" in refusal(capsys, "caption", run, photos / "images/0.png")
