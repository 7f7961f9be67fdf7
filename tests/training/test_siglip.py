"""SigLIP's discriminators, the contrast reward and the authors' recipe."""

import numpy as np
import pytest
import tensorflow as tf
import tiny
from commands import SMALL, assert_same_weights, brief, here, load_config, refusal, stop_at, weights

from hierattn.config import schema
from hierattn.config.models import DISCRIMINATORS
from hierattn.config.phases import PHASES
from hierattn.data.encoders.matcher import Matcher
from hierattn.data.text.lexicon import meanings
from hierattn.data.text.tokens import END
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.models.base import Dimensions
from hierattn.models.build import build_discriminator
from hierattn.models.flat import FlatDiscriminator
from hierattn.models.rows import Grid, Tiles
from hierattn.rewards.build import build_reward
from hierattn.rewards.contrast import ContrastReward
from hierattn.runs.run import Run
from hierattn.system.errors import UserError
from hierattn.training.objectives.argmax import argmax_captions
from hierattn.training.objectives.base import Setup
from hierattn.training.objectives.wrong_words import WrongWords
from hierattn.training.schedule import learning_rate
from hierattn.training.step import add_weights

CAPTIONS = ["a red dog on the grass", "two blue cats and a dog", "a circle", "three green dogs"]
VOCABULARY = Vocabulary.build(CAPTIONS, schema.Text(min_count=1, max_words=7))
TOKENS = tiny.tokens([VOCABULARY.encode(text) for text in CAPTIONS], 8)
SEED = tf.constant([0, 1], tf.int64)


def log_softmax(logits, axis=0):
    return logits - np.logaddexp.reduce(logits, axis, keepdims=True)


def unit_vectors(count, width, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def distilled(fused):
    settings, dimensions = (
        DISCRIMINATORS.settings("siglip_distilled", units=4),
        Dimensions(len(VOCABULARY), {"siglip": 6}),
    )
    model = tiny.scrambled(build_discriminator(settings, dimensions, scale=5.0, bias=-1.0), 0)
    return (model.fused_class if fused else FlatDiscriminator)(model)


def test_an_untrained_head_gives_siglips_own_logits(tiny_model):
    matcher, images = Matcher(), unit_vectors(2, 128)
    (scale, bias), dimensions = matcher.scale_and_bias, Dimensions(len(VOCABULARY), {"siglip": 128})
    given = {"read": matcher.reader(VOCABULARY), "scale": scale, "bias": bias}
    flat = FlatDiscriminator(build_discriminator(DISCRIMINATORS.settings("siglip", units=4), dimensions, **given))
    logits = tf.function(lambda: flat.score(flat.encode({"siglip": images[:, None]}), TOKENS, Grid(2, 2)).logit)()
    expected = matcher.logits((matcher.text_vectors(CAPTIONS) * images.repeat(2, 0)).sum(1))
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    assert all(name.startswith("head/") for name in tiny.weights(flat))  # A run does not store the tower.


@pytest.mark.parametrize("fused", [False, True])
def test_the_contrast_reward_is_a_log_softmax_over_the_other_images(fused):
    flat, everyone, numbers = distilled(fused), unit_vectors(5, 6), tf.constant([4, 1])
    reward = ContrastReward(flat, everyone[:3], temperature=2.0)
    memory = reward.encode({"siglip": tf.gather(everyone, numbers)[:, None]}, numbers)
    plain = distilled(False)
    pairs = plain.score(plain.encode({"siglip": everyone[:, None]}), tf.tile(TOKENS, [5, 1]), Grid(5, 4))
    logits = pairs.logit.numpy().reshape(5, 4) / 2
    # Image 1 is both in the batch and among the rivals. It is never its own rival.
    expected = [log_softmax(logits[[4, 1, 0, 1, 2], n])[0] for n in (0, 1)]
    expected += [log_softmax(logits[[1, 4, 0, 2], n])[0] for n in (2, 3)]
    np.testing.assert_allclose(reward._score_rows(memory, TOKENS, Grid(2, 2)), expected, atol=1e-4)
    rows = tf.range(4)
    resumed = reward._completion_scorer(memory, TOKENS)(TOKENS, Tiles(rows // 2), rows, tf.fill([4], 2))
    np.testing.assert_allclose(resumed, expected, atol=1e-4)


def test_each_word_costs_a_part_of_the_reward():
    reward = build_reward(PHASES.settings("scst", reward="constant", word_cost=0.1), None, VOCABULARY, (), None)
    scores = reward._score_rows(reward.encode({}, tf.range(4)), TOKENS, Grid(4, 1))
    np.testing.assert_allclose(scores, [0.5 - 0.1 * len(text.split()) for text in CAPTIONS], atol=1e-6)


def test_a_wrong_word_contradicts_the_one_that_it_replaces():
    seen = set()
    for seed in range(20):
        changed, is_changed = WrongWords(VOCABULARY)(TOKENS[:, None], tf.constant([0, seed], tf.int64))
        assert is_changed[:, 0].numpy().tolist() == [1, 1, 0, 1]
        for text, row in zip(CAPTIONS, changed[:, 0].numpy(), strict=True):
            swaps = [pair for pair in zip(text.split(), VOCABULARY.spell(row), strict=True) if len(set(pair)) > 1]
            assert len(swaps) == (text != "a circle") and all(new in meanings()[old].rivals for old, new in swaps)
            seen.update(swaps)
    assert {("red", "blue"), ("red", "green"), ("two", "three"), ("cats", "dogs")} <= seen
    with pytest.raises(UserError, match="swaps English words"):
        WrongWords(Vocabulary.build(["ein roter Hund"], schema.Text(min_count=1)))


@pytest.mark.slow
def test_the_authors_fakes_are_the_argmax_after_each_real_prefix():
    model = tiny.captioner(tiny.settings(), len(VOCABULARY), seed=3)
    regions, config = tiny.regions(tiny.images(4)), schema.Config(text=VOCABULARY.text)
    batch = add_weights(regions | {"captions": TOKENS[:, None], "image": tf.range(4)})
    setup = Setup(config, PHASES.settings("policy_gradient", fakes="argmax", reward="constant"), model)
    fakes, log_probabilities = (x[:, 0].numpy() for x in argmax_captions(setup, batch))
    logits = model.model.teacher_force(model.model.encode(regions), TOKENS[:, None])[0][:, 0].numpy() + model.banned
    total = 0.0
    for row, real in enumerate(TOKENS.numpy().tolist()):
        words = [*logits[row, : real.index(END)].argmax(1).tolist(), END]
        words = words[: words.index(END) + 1]
        assert fakes[row].tolist() == words + [0] * (8 - len(words))
        total += log_softmax(logits[row], 1)[range(len(words)), words].sum()
    assert log_probabilities.sum() == pytest.approx(total, rel=1e-4)
    _, metrics = tiny.gradients("policy_gradient", setup, batch, SEED)
    assert float(metrics["loss"]) == pytest.approx(-0.5 * total / 4, rel=1e-4)


def test_the_authors_control_has_their_rates():
    recipe, control = (load_config(name, "flickr8k", "photos") for name in ("hier_pg_authors", "control_authors_mle"))
    paired, alone = recipe.phases["policy_gradient"], control.phases["further_mle"]
    assert (paired.steps, paired.batch_size, paired.mle_rate) == (alone.steps, alone.batch_size, alone.learning_rate)
    assert [learning_rate(alone, step, 10**5, 100) for step in (1, 10_001)] == [1e-3, 5e-4]


@pytest.mark.parametrize(
    ("experiment", "settings", "message"),
    [
        ("hier_pg", ["phases.policy_gradient.reward=contrast"], "needs one of SigLIP's discriminators"),
        ("hier_pg", ["discriminator.frozen=true"], "frozen cannot be used here"),
        ("hier_pg", ["discriminator.kind=siglip_distilled"], "put a distillation phase before it"),
        ("hier_pg_siglip", ["discriminator.kind=siglip"], "distillation trains the siglip_distilled"),
        ("hier_pg_authors", ["phases.policy_gradient.baseline=batch_mean"], "argmax fakes take no baseline"),
    ],
)
def test_settings_that_cannot_work_are_refused(experiment, settings, message, tmp_path, capsys):
    assert message in refusal(capsys, "train", experiment, "--out", tmp_path / "run", "--set", *settings)


@pytest.fixture
def no_extras(monkeypatch):
    from hierattn.training.validation import Validation

    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda run, model, folder: folder.mkdir())
    monkeypatch.setattr(Validation, "draw", lambda *_: None)


@pytest.mark.slow
def test_distillation_approaches_the_tower_and_the_head_trains_alone(tiny_model, no_extras, tmp_path):
    settings = [
        *SMALL,
        *brief(mle=4, policy_gradient=2),
        "phases.distillation={steps: 60, batch_size: 8, validations: 2}",
    ]
    settings += ["discriminator={frozen: false, mismatched: true, wrong_words: true}", "evaluation.test=false"]
    assert here("train", "hier_pg_siglip", "--out", tmp_path, "--set", *settings) == 0
    run = Run.open(tmp_path)
    assert run.result("distillation")["validation"][-1]["cosine"] > 0.7
    assert "discriminator_score_wrong_word" in run.result("policy_gradient")["training"][0]
    before, after = (run.weights("discriminator", phase) for phase in ("distillation", "policy_gradient"))
    assert {name for name in before if (before[name] != after[name]).any()} == {x for x in before if "head/" in x}
    assert not before["head/w_up"].any()


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["authors", "tower"])
def test_a_stopped_phase_ends_as_a_whole_one(kind, tiny_model, no_extras, tmp_path, monkeypatch):
    settings = [*SMALL, *brief(mle=4, policy_gradient=4), "evaluation.test=false"]
    own = brief(discriminator=2) if kind == "authors" else ["discriminator.kind=siglip", "phases.distillation=null"]
    command = ["train", "hier_pg_authors" if kind == "authors" else "hier_pg_siglip", "--set", *settings, *own, "--out"]
    assert here(*command, tmp_path / "whole") == 0
    stop_at(monkeypatch, "policy_gradient", 2)
    assert here(*command, tmp_path / "stopped") and here(*command, tmp_path / "stopped") == 0
    assert_same_weights(weights(tmp_path / "whole"), weights(tmp_path / "stopped"))
