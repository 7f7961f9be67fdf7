"""`smolvlm` and finetune.yaml, as a user runs them, on the tiny model."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tiny_smolvlm
from commands import assert_same_weights, here, load_config, refusal, stop_at, weights
from photos import folder_of
from PIL import Image
from safetensors.numpy import load_file

import hierattn
from hierattn.app.pretrained.neighbours import load_neighbours
from hierattn.app.pretrained.smolvlm.presets import PRESETS
from hierattn.data.datasets import scenes
from hierattn.runs.run import Run
from hierattn.training.validation import Validation

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_model")]

STYLE = "A red circle, Süß!"
QUICK = ["evaluation.meteor=false", "phases.mle.validations=1"]


def command(root, out, *settings, experiment="finetune"):
    return ["train", experiment, "--data", "custom", "--root", root, "--out", out, "--set", *QUICK, *settings]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return folder_of(tmp_path_factory.mktemp("style"), 50, lambda number: [STYLE])


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(Validation, "draw", lambda *_: None)


def test_fifty_photographs_teach_it_their_style(photos, tmp_path, capsys):
    run, picture = tmp_path / "run", photos / "images/0.png"
    assert here(*command(photos, run, "phases.mle={steps: 100, learning_rate: 1.0e-3}", "neighbours=false")) == 0
    assert "too few for a useful score" in (output := capsys.readouterr().out) and STYLE in output
    assert Run.open(run).result("refit")["trained_on"] == ["train", "test", "val"]
    assert "has been trained on" in refusal(capsys, "evaluate", run, "--phase", "refit")
    assert not (run / "saved_model").exists() and list(json.loads((run / "metrics.json").read_text())) == ["mle"]
    assert all(name.endswith(("/a", "/b")) for name in weights(run))
    assert here("caption", run, picture, "--json") == 0
    (found,) = json.loads(capsys.readouterr().out)
    assert found["caption"] == STYLE and 0.3 < found["confidence"] <= 1
    assert here("evaluate", run, "--json", "--no-meteor") == 0
    output, errors = capsys.readouterr()
    assert "scoring mle, since refit" in errors
    assert json.loads(output)["bleu_4"] == Run.open(run).metrics()["mle"]["bleu_4"] > 80
    assert here("export", run, "--format", "peft") == 0
    adapters = load_file(run / "peft/adapter_model.safetensors")
    keys = adapters["base_model.model.model.text_model.layers.1.self_attn.k_proj.lora_B.weight"]
    np.testing.assert_array_equal(keys, weights(run)["refit/captioner/block_1/query_key_value/b"][32:48])
    assert here("export", run) == 0
    exported = tf.saved_model.load(str(run / "export")).signatures["serving_default"]
    assert exported(images=tf.constant([picture.read_bytes()]))["caption"][0].numpy().decode() == STYLE
    further = command(
        photos,
        tmp_path / "further",
        "phases.mle={steps: 1, learning_rate: 1.0e-9}",
        "evaluation.test=false",
        "phases.refit=null",
        "neighbours=false",
    )
    assert here(*further, "--start-from", run) == 0
    assert hierattn.Captioner.load(tmp_path / "further").caption(picture) == STYLE


def test_a_model_that_learns_nothing_still_does_as_well_as_copying(tmp_path, capsys, undrawn):
    kinds = {"red": "Rust on old iron.", "blue": "The open sea at noon.", "green": "Moss covers a stone."}
    random, captions = np.random.default_rng(0), {}
    for number in range(150):
        colour = list(kinds)[number % 3]
        pixels = np.asarray(Image.new("RGB", (16, 16), colour)) * 0.8 + random.integers(0, 40, (16, 16, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{number}.png")
        captions[f"{number}.png"] = kinds[colour]
    new = {name: captions.pop(name) for name in ("0.png", "1.png", "2.png")}
    (tmp_path / "captions.json").write_text(json.dumps(captions))
    run, idle = tmp_path / "run", "{steps: 1, learning_rate: 1.0e-9}"
    assert here(*command(tmp_path, run, f"phases.mle={idle}", f"phases.refit={idle}", "data.held_out=0.2")) == 0
    output, errors = capsys.readouterr()
    assert "Copying gets a weight of 100%" in errors and "used neither to train nor to choose" in output
    assert len(load_neighbours(Run.open(run), "refit").captions) == 147 > len(load_neighbours(Run.open(run)).captions)
    captioner = hierattn.Captioner.load(run)
    assert captioner.caption([tmp_path / name for name in new]) == list(new.values())
    assert captioner.caption(tmp_path / "0.png", prefix="Two").startswith("Two")
    assert here("evaluate", run, "--json", "--no-meteor") == 0
    assert json.loads(capsys.readouterr().out)["cider"] == Run.open(run).metrics()["mle"]["cider"] > 800


def test_each_image_gets_the_prompt_with_its_own_facts(photos, tmp_path, capsys):
    images = [photos / f"images/{number}.png" for number in range(3)]
    (tmp_path / "facts.csv").write_text(f"image,name\n{images[0]},a red circle\n{images[2]},Bo\n")
    flags = ["--prompt", "Write {name}.", "--facts", tmp_path / "facts.csv", "--max-words", 3, "--json"]
    assert here("caption", "smolvlm", *images, *flags) == 0
    output, errors = capsys.readouterr()
    captioner, prompts = hierattn.Captioner.load("smolvlm"), {0: "Write a red circle.", 2: "Write Bo."}
    expected = [captioner.caption(images[number], prompt=text, max_words=3) for number, text in prompts.items()]
    assert [item["caption"] for item in json.loads(output)] == expected and "no name for it" in errors


@pytest.mark.parametrize(("images", "steps"), [(40, 20), (400, 140), (5000, 1500)])
def test_the_schedule_follows_the_number_of_images(images, steps):
    phase = load_config("finetune", "custom", ".").phases["mle"]
    assert phase.step_count(0.7 * images / phase.batch_size) == steps


@pytest.mark.exhaustive
@pytest.mark.optimized
def test_five_thousand_photographs_need_no_other_setting(tmp_path, undrawn):
    random = np.random.default_rng(0)
    for number in range(5000):
        (tmp_path / f"{number}.ppm").write_bytes(b"P6 2 2 255 " + random.bytes(12))
    (tmp_path / "captions.json").write_text(json.dumps({f"{number}.ppm": "A red circle." for number in range(5000)}))
    assert here(*command(tmp_path, tmp_path / "run", "evaluation.test=false")) == 0
    assert Run.open(tmp_path / "run").result("mle")["best"]["bleu_1"] == pytest.approx(100, abs=0.01)


@pytest.mark.exhaustive
def test_both_papers_objectives_move_the_adapters_and_resume_exactly(tmp_path, monkeypatch, undrawn):
    root = folder_of(tmp_path / "photos", 12, lambda number: scenes.captions(number)[:1])
    brief = "steps: 2, batch_size: 2, validations: 1"
    settings = [
        "phases.mle={steps: 30, learning_rate: 0.02}",
        f"phases.scst={{{brief}}}",
        "discriminator={kind: global_coherence, units: 8}",
        f"phases.discriminator={{objective: discriminator, {brief}}}",
        f"phases.policy_gradient={{objective: policy_gradient, rollouts: 1, {brief}}}",
        "phases.refit=null",
        "evaluation.test=false",
    ]
    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    assert here(*command(root, whole, *settings, experiment="finetune_scst")) == 0
    found = weights(whole)
    assert len({found[f"{p}/captioner/block_0/down/b"].tobytes() for p in ("mle", "scst", "policy_gradient")}) == 3
    stop_at(monkeypatch, "mle", 7)
    assert here(*command(root, stopped, settings[0], *settings[-2:])) == 143
    assert here(*command(root, stopped, settings[0], *settings[-2:])) == 0
    assert_same_weights(weights(stopped), weights(whole, "mle"))


def test_a_caption_that_is_cut_off_says_so(photos, capsys):
    assert here("caption", "smolvlm", photos / "images/0.png", "--json", "--prefix", "A" + " ü" * 25) == 0
    output, errors = capsys.readouterr()
    assert json.loads(output)[0]["truncated"] and "cut off" in errors  # The random model never ends.


def test_a_run_folder_of_that_name_wins(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo[0], "smolvlm")
    assert hierattn.Captioner.load("smolvlm").model.branches == ("global", "local")
    assert "a prompt is for" in refusal(capsys, "caption", "smolvlm", "smolvlm/run.json", "--prompt", "Why?")


def test_offline_the_advice_works(photos, tmp_path, monkeypatch, capsys):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "no such folder")
    monkeypatch.setenv("HIERATTN_MODELS", str(tmp_path))
    assert f"DIR/{tiny_smolvlm.NAME}/" in refusal(capsys, "caption", "smolvlm", photos)
    assert {path.name for path in tiny_smolvlm.write(tmp_path).iterdir()} == set(PRESETS["smolvlm-500m"].needed)
    assert here("caption", "smolvlm", photos / "images/0.png") == 0
