"""Monte Carlo estimates against exact sums over every caption of a two-word language."""

import numpy as np
import pytest
import reference
import tensorflow as tf
import tiny

from hierattn.config.models import DISCRIMINATORS
from hierattn.config.phases import PHASES
from hierattn.config.schema import Config, Decoding, Runtime, Text
from hierattn.decoding import sampling
from hierattn.decoding.decode import decode
from hierattn.decoding.describe import describe
from hierattn.decoding.rollouts import rollout_values
from hierattn.models.fused_ops import tracing_options
from hierattn.models.rows import Grid
from hierattn.models.weights import arrays, assign
from hierattn.rewards.discriminator import DiscriminatorReward
from hierattn.training.objectives.base import Objective, Setup, reinforce
from hierattn.training.step import add_weights

pytestmark = pytest.mark.slow

WORDS, LIMIT = 5, 4
CAPTIONS = reference.all_captions(WORDS, LIMIT)
PICTURES = tiny.images(2)
CONFIG = Config(text=Text(max_words=LIMIT - 1), runtime=Runtime(rollout_rows=3000))
SEED = tf.constant([1, 2], tf.int64)


def probabilities(w, settings, picture):
    return np.exp([reference.log_probability(w, settings, picture, caption, LIMIT) for caption in CAPTIONS])


def verdicts(discriminator, kind, picture):
    return reference.sigmoid(
        np.array([reference.discriminator_logit(tiny.weights(discriminator), kind, picture, c) for c in CAPTIONS])
    )


@pytest.mark.parametrize(
    ("model_kind", "kind"), [("hierarchical", "global_local_coherence"), ("context_aware", "co_attention")]
)
@pytest.mark.parametrize("fused", [False, True], ids=["plain_and_replayed", "fused"])
def test_rollout_values(model_kind, kind, fused):
    settings = tiny.settings(model_kind)
    model, discriminator = tiny.captioner(settings, WORDS, fused=fused), tiny.discriminator(kind, WORDS, fused)
    given = [(3, 4, 3, 2), (2,), (4, 2), (4, 4, 2)]
    tokens, regions, rows = tiny.tokens(given, LIMIT), tiny.regions(PICTURES), Grid(2, 2)

    @tf.function(autograph=False)
    def estimate():
        memory = model.specialize(model.encode(regions), 1000)
        sample = decode(model, memory, rows, sampling.replay(tokens), LIMIT, keep_states=fused)
        reward = DiscriminatorReward(discriminator, False)
        score = reward._completion_scorer(reward.encode(regions, tf.range(2)), tokens)
        return rollout_values(model, memory, sample, rows.image, score, count=4000, limit=LIMIT, chunk=3500, seed=SEED)

    with tracing_options(xla=True):
        values = estimate().numpy()
    for row, caption in enumerate(given):
        p, d = (
            probabilities(tiny.weights(model), settings, PICTURES[row // 2]),
            verdicts(discriminator, kind, PICTURES[row // 2]),
        )
        assert p.sum() == pytest.approx(1)
        for kept in range(1, len(caption)):
            q = p * [other[:kept] == caption[:kept] for other in CAPTIONS]
            exact, variance = q @ d / q.sum(), q @ d**2 / q.sum() - (q @ d / q.sum()) ** 2
            assert values[row, kept - 1] == pytest.approx(exact, abs=4 * np.sqrt(abs(variance) / 4000) + 1e-4)
        assert not values[row, len(caption) - 1 :].any()


@pytest.mark.parametrize(
    ("model_kind", "kind", "phase"),
    [
        ("hierarchical", "global_local_coherence", PHASES.settings("policy_gradient", rollouts=2)),
        ("global", "sentence", PHASES.settings("policy_gradient", rollouts=1, baseline="batch_mean")),
        ("local", "sentence", PHASES.settings("policy_gradient", rollouts=1, baseline="previous_value")),
        ("context_aware", "co_attention", PHASES.settings("scst", reward="log_discriminator")),
        ("non_attentional", "sentence", PHASES.settings("scst", reward="log_discriminator", baseline="image_mean")),
    ],
)
def test_mean_gradient_is_that_of_the_expected_reward(model_kind, kind, phase):
    settings = tiny.settings(model_kind)
    model, discriminator = tiny.captioner(settings, WORDS), tiny.discriminator(kind, WORDS)
    assign(
        discriminator.model, {name: 2 * value for name, value in arrays(discriminator.model).items()}
    )  # Rewards that differ more.
    rewards = [verdicts(discriminator, kind, picture) for picture in PICTURES]
    rewards = np.log(rewards) if phase.objective == "scst" else rewards
    batch = add_weights(tiny.regions(PICTURES) | {"captions": tf.fill([2, 2000, LIMIT], 2), "image": tf.range(2)})
    setup = Setup(CONFIG, phase, model, discriminator)
    step = tf.function(lambda seed: tiny.gradients(phase.objective, setup, batch, seed)[0], autograph=False)

    def expected_loss(w):
        return -np.mean([probabilities(w, settings, picture) @ r for picture, r in zip(PICTURES, rewards, strict=True)])

    assert_mean_gradient(step, expected_loss, tiny.weights(model))


def assert_mean_gradient(step, loss, w):
    """`step` estimates the gradient of `loss`, which is exact, at the weights `w`."""
    draws, random = (
        [{name: g.numpy() for name, g in step(SEED + n).items()} for n in range(16)],
        np.random.default_rng(0),
    )
    # Random directions test every weight; the estimate's own direction makes the test sharp.
    directions = [{name: random.normal(size=w[name].shape) for name in w} for _ in range(3)]
    directions.append({name: np.mean([draw[name] for draw in draws[:4]], 0) for name in w})
    for direction in directions:
        along = [sum(np.sum(draw[name] * direction[name]) for name in w) for draw in draws[4:]]
        exact, error = tiny.slope(loss, w, direction), np.std(along, ddof=1) / np.sqrt(len(along))
        assert np.mean(along) == pytest.approx(exact, abs=4.5 * error)
    assert exact > 15 * error


@pytest.mark.parametrize(("objective", "fused"), [("scst", True), ("policy_gradient", False)])
def test_a_list_of_rewards_with_a_kl_penalty(objective, fused):
    settings = tiny.settings()
    model, start = (tiny.captioner(settings, WORDS, seed, fused) for seed in (0, 1))
    discriminator = tiny.discriminator("sentence", WORDS)
    terms = {"length": {"kind": "length", "weight": -0.3}, "discriminator": {"kind": "discriminator", "weight": 2}}
    phase = PHASES.settings(objective, reward="none", reward_terms=terms, kl_weight=0.7, rollouts=1)
    batch = add_weights(tiny.regions(PICTURES) | {"captions": tf.fill([2, 2000, LIMIT], 2), "image": tf.range(2)})
    setup = Setup(CONFIG, phase, model, discriminator, starting_captioner=start)
    step = tf.function(lambda seed: tiny.gradients(objective, setup, batch, seed), autograph=False)
    lengths, d = np.array([len(caption) - 1 for caption in CAPTIONS]), verdicts(discriminator, "sentence", PICTURES[0])
    starts = [probabilities(tiny.weights(start), settings, picture) for picture in PICTURES]

    def expectations(w):
        ps = [probabilities(w, settings, picture) for picture in PICTURES]
        return np.mean([(p @ lengths, p @ d, p @ np.log(p / q)) for p, q in zip(ps, starts, strict=True)], 0)

    assert_mean_gradient(lambda seed: step(seed)[0], lambda w: expectations(w) @ [0.3, -2, 0.7], tiny.weights(model))
    logged = [step(SEED)[1][name].numpy() for name in ("reward_length", "reward_discriminator", "kl")]
    assert logged == pytest.approx(expectations(tiny.weights(model)), rel=0.06)


def test_grpo_ascends_each_captions_expected_standardised_reward():
    """With three samples an image, that expectation is over every pair of other captions."""
    settings = tiny.settings("non_attentional")
    model, phase = tiny.captioner(settings, WORDS), PHASES.settings("scst", reward="length", baseline="grpo")
    batch = {name: tf.tile(x, [700, 1, 1]) for name, x in tiny.regions(PICTURES).items()}
    batch = add_weights(batch | {"captions": tf.fill([1400, 3, LIMIT], 2), "image": tf.range(1400)})
    step = tf.function(
        lambda seed: tiny.gradients("scst", Setup(CONFIG, phase, model), batch, seed)[0], autograph=False
    )
    groups = np.array(np.meshgrid(*[[len(caption) - 1.0 for caption in CAPTIONS]] * 3, indexing="ij"))
    advantage = (groups[0] - groups.mean(0)) / (groups.std(0, ddof=1) + 1e-4)
    expected = [advantage @ p @ p for p in (probabilities(tiny.weights(model), settings, x) for x in PICTURES)]

    def loss(w):
        return -np.mean([probabilities(w, settings, x) @ a for x, a in zip(PICTURES, expected, strict=True)])

    assert_mean_gradient(step, loss, tiny.weights(model))


@pytest.mark.parametrize("kind", ["hierarchical", "context_aware"])
@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_finds_the_best_caption(kind, penalty):
    settings, pictures = tiny.settings(kind), tiny.images(6)
    model = tiny.captioner(settings, WORDS, seed=3)
    found = describe(model, tiny.regions(pictures), Decoding(30, penalty, LIMIT))["tokens"].numpy()
    for picture, tokens in zip(pictures, found, strict=True):
        best = max(
            CAPTIONS,
            key=lambda c, p=picture: reference.log_probability(tiny.weights(model), settings, p, c) / len(c) ** penalty,
        )
        assert tuple(tokens[tokens > 0]) == best


def test_three_part_discriminator_loss():
    kind, settings = "co_attention", tiny.settings("sentinel")
    model, discriminator = tiny.captioner(settings, WORDS), tiny.discriminator(kind, WORDS)
    real = [(3, 4, 2), (4, 2)]
    captions = tf.tile(tiny.tokens(real, LIMIT)[:, None], [1, 3000, 1])
    config = Config(text=CONFIG.text, discriminator=DISCRIMINATORS.settings(kind, mismatched=True))
    batch = add_weights(tiny.regions(PICTURES) | {"captions": captions, "image": tf.range(2)})
    figures = tiny.gradients("discriminator", Setup(config, PHASES.settings("mle"), model, discriminator), batch, SEED)[
        1
    ]
    exact = 0
    for image, picture in enumerate(PICTURES):
        d = verdicts(discriminator, kind, picture)
        own, other = d[CAPTIONS.index(real[image])], d[CAPTIONS.index(real[1 - image])]
        exact -= (
            np.log(own)
            + probabilities(tiny.weights(model), settings, picture) @ np.log(1 - d) / 2
            + np.log(1 - other) / 2
        )
    assert figures["loss"].numpy() == pytest.approx(exact / 2, abs=0.01)


def test_log_probabilities_give_the_gradients_of_reinforce_and_of_maximum_likelihood():
    """The third caption reaches the limit, which forces its END."""
    model = tiny.captioner(tiny.settings(), WORDS, fused=False)
    setup, rows = Setup(CONFIG, PHASES.settings("scst"), model), Grid(2, 2)
    tokens = tiny.tokens([(3, 2), (2,), (3, 4, 3, 2), (4, 4, 2)], LIMIT)
    batch = {**tiny.regions(PICTURES), "captions": rows.group(tokens)}
    values, weights = tf.constant([[1.0], [-2], [3], [0.5]]) * tf.ones([4, LIMIT]), model.model.trainable_weights
    with tf.GradientTape(persistent=True) as tape:
        sampled = Objective(setup).log_probabilities(batch, rows.group(tf.identity(tokens)))
        ours = -tf.reduce_sum(sampled * rows.group(values))
        theirs = reinforce(setup, model.encode(tiny.regions(PICTURES)), tokens, values, rows)
    for a, b in zip(tape.gradient(ours, weights), tape.gradient(theirs, weights), strict=True):
        np.testing.assert_allclose(tf.convert_to_tensor(a), tf.convert_to_tensor(b), atol=1e-5)
    logits = model.model({**{f"{k}_features": x for k, x in tiny.regions(PICTURES).items()}, "tokens": tokens[::2]})
    plain = -tf.nn.sparse_softmax_cross_entropy_with_logits(tokens[::2], logits) * tf.cast(tokens[::2] > 0, tf.float32)
    np.testing.assert_allclose(Objective(setup).log_probabilities(batch, batch["captions"])[:, 0], plain, atol=1e-5)
