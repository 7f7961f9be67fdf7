"""The examples, and the code in docs/research/extending.md."""

import json
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from commands import REPOSITORY, SMALL, assert_same_weights, brief, here, refusal, stop_at, weights

import hierattn
from hierattn.data.datasets import scenes
from hierattn.metrics import scores
from hierattn.runs.run import Run

pytestmark = pytest.mark.slow

GUIDE = (REPOSITORY / "docs/research/extending.md").read_text(encoding="utf-8")
PYTHON, YAML = (re.findall(rf"```{language}\n(.*?)```", GUIDE, re.S) for language in ("python", "yaml"))


def exported_caption(folder, picture):
    signature = tf.saved_model.load(str(folder)).signatures["serving_default"]
    return signature(images=tf.io.encode_png(np.asarray(picture))[None])["caption"].numpy()[0].decode()


@pytest.mark.exhaustive
@pytest.mark.optimized
def test_the_transformer_learns_the_scenes_and_opens_only_with_trust(tmp_path, capsys):
    run, picture = tmp_path / "run", tmp_path / "scene.png"
    settings = ["--set", "evaluation.meteor=false", "data.scenes=1000", "phases.discriminator.steps=10"]
    assert here("train", REPOSITORY / "examples/transformer.yaml", "--out", run, *settings) == 0
    assert json.loads((run / "metrics.json").read_text())["policy_gradient"]["cider"] > 300
    scenes.draw(5000).save(picture)
    for command in (["caption", run, picture], ["evaluate", run], ["export", run]):
        message = refusal(capsys, *command)
        assert (
            f"transformer:TransformerCaptioner from {REPOSITORY / 'examples'}" in message and "--trust-code" in message
        )
    captioner = hierattn.Captioner.load(run, trust_code=True)
    assert type(captioner.model).__name__ == "TransformerCaptioner"
    captions = {number: captioner.caption(scenes.draw(number), beam=2) for number in range(5000, 5030)}
    # A caption of another scene has that colour about one time in three.
    assert sum(scenes.arrange(number)[0].colour in caption for number, caption in captions.items()) >= 24


@pytest.mark.exhaustive
def test_the_transformer_trains_through_gumbel_and_resumes_exactly(tmp_path, monkeypatch):
    command = ["train", REPOSITORY / "examples/transformer.yaml", "--set", *SMALL, "model.depth=1", "model.dropout=0.3"]
    command += ["phases.policy_gradient=null", "phases.discriminator=null", "evaluation.test=false", *brief(mle=6)]
    assert here(*command, "phases.gumbel.objective=gumbel", *brief(gumbel=2), "--out", tmp_path / "plain") == 0
    stop_at(monkeypatch, "mle", 2)
    again = [*command, "--out", tmp_path / "run"]
    assert here(*again) == 143 and here(*again) == 0
    assert_same_weights(weights(tmp_path / "run"), weights(tmp_path / "plain", "mle"))


def test_the_swapped_attention_trains_and_the_reward_shortens_captions(tmp_path):
    example = REPOSITORY / "examples/brevity.yaml"
    assert YAML[0] in example.read_text()
    settings = [*SMALL, "phases.mle={steps: 40, validations: 1}", "phases.scst={steps: 40, learning_rate: 0.02}"]
    assert here("train", example, "--out", tmp_path, "--set", *settings, "phases.scst.reward.cost=1") == 0
    trained, run = weights(tmp_path), Run.open(tmp_path, trust_code=True)
    assert "mle/captioner/local/attention/w_f" not in trained
    name = "captioner/local/attention/query/kernel"
    assert not np.array_equal(trained[f"mle/{name}"], trained[f"scst/{name}"])
    first, *_, last = run.result("scst")["training"]
    assert last["length"] < first["length"] - 3


def test_a_discriminator_an_encoder_and_an_objective(tmp_path, capsys):
    home = tmp_path / "home"
    home.mkdir()
    shutil.copy(REPOSITORY / "examples/parts.py", home / "mine.py")
    (home / "mine.yaml").write_text((REPOSITORY / "examples/parts.yaml").read_text().replace("parts:", "mine:"))
    run = tmp_path / "run"
    assert (
        here("train", home / "mine.yaml", "--out", run, "--set", *SMALL, *brief(mle=4, discriminator=4, mixed=2)) == 0
    )
    stored = Run.open(run, trust_code=True)
    assert stored.widths["global"] == 12 and stored.result("mixed")["training"][0]["reward"] < 0
    assert set(stored.weights("discriminator")) == {"embedding", "image/kernel", "image/bias"}
    assert "mine:Patches" in refusal(capsys, "train", "hier_mle", "--start-from", run, "--out", tmp_path / "next")
    shutil.move(home / "mine.py", run)  # As on another computer.
    shutil.rmtree(home)
    with pytest.raises(hierattn.UserError, match="mine:Patches.*mine:BagOfWords.*mine:MixedLoss.*trust_code=True"):
        hierattn.Captioner.load(run)
    assert here("export", run, "--trust-code") == 0
    picture = scenes.draw(7)
    assert exported_caption(run / "export", picture) == hierattn.Captioner.load(run, trust_code=True).caption(picture)


@pytest.mark.exhaustive
def test_a_reward_in_python_and_long_captions_chosen_by_rouge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scores, "LONG_CAPTION_WORDS", 3)
    (tmp_path / "variety.py").write_text(PYTHON[0])
    phases = [
        f"phases.{name}={{objective: {name}, reward: 'variety:Variety', steps: 2, batch_size: 4, rollouts: 2, "
        "validations: 2}"
        for name in ("scst", "policy_gradient")
    ]
    settings = [*SMALL, *brief(mle=2), "evaluation.test=false", *phases]
    assert here("train", "hier_mle", "--out", "run", "--set", *settings) == 0
    run = Run.open("run", trust_code=True)
    for name, best in run.validation_scores().items():
        assert name == "mle" or 0 < run.result(name)["training"][0]["reward"] <= 1
        assert best == max(point["rouge_l"] for point in run.result(name)["validation"])
    assert len(run.validation_scores()) == 3


def test_as_a_keras_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(PYTHON[1], names := {})
    assert names["model"]({**names["features"], "tokens": names["tokens"]}).shape == (2, 4, 100)


JUDGE = """
import numpy as np
import tensorflow as tf
import hierattn

class Judge(hierattn.Reward):
    def encode(self, regions, images):
        return images

    def score(self, images, tokens):
        def sizes(numbers):
            return np.float32([self.image_paths[number].stat().st_size for number in numbers])

        return tf.numpy_function(sizes, [images], tf.float32)[:, None] * tf.ones(tf.shape(tokens)[:2])
"""


def test_a_reward_gets_the_images_files_and_a_run_says_why_nothing_is_reused(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda *_: None)
    monkeypatch.setattr("hierattn.training.validation.Validation.draw", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "judge.py").write_text(JUDGE)
    command = ["train", "nonatt_rl", "--set", *SMALL, *brief(mle=1, scst=1), "evaluation.test=false"]
    assert here(*command, "phases.scst.reward=judge:Judge", "--out", "first") == 0
    sizes = [path.stat().st_size for path in scenes.ensure(60).rglob("*.png")]
    assert min(sizes) <= Run.open("first", True).result("scst")["training"][0]["reward_Judge"] <= max(sizes)
    assert here(*command, "phases.scst=null", "model.units=6", "--out", "second", "--reuse", "first") == 0
    assert "Nothing to reuse from first: model.units: 8 -> 6." in capsys.readouterr().err
