import numpy as np
import pytest
import tensorflow as tf
import tiny

from hierattn.config.phases import PHASES
from hierattn.config.schema import Config, Decoding, Text
from hierattn.decoding import gumbel, sampling
from hierattn.decoding.beam import beam_search
from hierattn.decoding.decode import decode, pad_steps
from hierattn.decoding.describe import describe
from hierattn.models.base import CaptionModel
from hierattn.models.flat import FlatCaptioner
from hierattn.models.rows import Grid
from hierattn.models.weights import assign
from hierattn.training.objectives.base import Setup
from hierattn.training.step import add_weights

SEED = tf.constant([3, 4], tf.int64)


class Bigram(CaptionModel):
    """A scripted captioner: the next word depends on the last one alone."""

    branches = ()

    def __init__(self, table):
        super().__init__(words=len(table), widths={})
        self.table = tf.math.log(tf.constant(table) + 1e-20)

    def initial_state(self, memory):
        return {"nested": (tf.zeros([2, 1]),)}

    def step(self, memory, state, words, training=False):
        return tf.gather(self.table, words), state, {}


def bigram(**rows):
    table = np.full((5, 5), 0.2, np.float32)
    for word, row in rows.items():
        table[int(word[1:])] = row
    return FlatCaptioner(Bigram(table))


def test_the_beam_escapes_a_greedy_trap():
    model = bigram(w1=[0, 0, 0, 0.6, 0.4], w3=[0, 0, 0.4, 0.3, 0.3], w4=[0, 0, 1, 0, 0])
    assert decode(model, {}, Grid(1, 1), sampling.greedy, 5).tokens.numpy().tolist() == [[3, 2]]
    assert beam_search(model, {}, 1, 2, 5, 0.0).numpy().tolist() == [[4, 2, 0, 0, 0]]


def test_a_beam_that_never_ends_returns_its_best_unfinished_caption():
    model = bigram(w1=[0, 0, 0, 0.3, 0.7], w3=[0, 0, 0, 0.5, 0.5], w4=[0, 0, 0, 0.1, 0.9])
    assert beam_search(model, {}, 2, 2, 4).numpy().tolist() == [[4, 4, 4, 4]] * 2


def test_null_and_start_are_never_chosen_and_the_limit_forces_end():
    row = [0.5, 0.49, 0, 0.005, 0.005]
    tokens = decode(bigram(w1=row, w3=row, w4=row), {}, Grid(1, 200), sampling.sampler(SEED, limit=4), 4).tokens.numpy()
    assert set(tokens[:, :3].ravel()) == {3, 4} and set(tokens[:, 3]) == {2}


@pytest.mark.parametrize("kind", ["hierarchical", "local", "non_attentional", "att2all", "sentinel", "context_aware"])
def test_beam_one_equals_greedy(kind):
    model, regions = tiny.captioner(tiny.settings(kind), 6, seed=5), tiny.regions(tiny.images(12))
    greedy = pad_steps(describe(model, regions, Decoding(max_steps=6))["tokens"], 6)
    np.testing.assert_array_equal(beam_search(model, model.encode(regions), 12, 1, 6), greedy)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0.4, 0.0, 0.3, 0.2]),
        ({"temperature": 0.5}, [1 / 30, 16 / 30, 0, 9 / 30, 4 / 30]),
        ({"top_k": 2}, [0, 4 / 7, 0, 3 / 7, 0]),
        ({"top_k": 99}, [0.1, 0.4, 0.0, 0.3, 0.2]),
        ({"top_p": 0.75}, [0, 4 / 9, 0, 3 / 9, 2 / 9]),
        ({"top_p": 0.01}, [0, 1, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4 / 7, 0, 3 / 7, 0]),
    ],
)
def test_sampling_frequencies(options, expected):
    logits = tf.tile(tf.math.log([[0.1, 0.4, 1e-30, 0.3, 0.2]]), [20000, 1])
    shares = np.bincount(sampling.sampler(SEED, **options)(logits, tf.constant(0), None), minlength=5) / 20000
    np.testing.assert_allclose(shares, expected, atol=0.012)
    assert not shares[np.array(expected) == 0].any()


@pytest.mark.parametrize("words", [12, 100, 211])  # The last is prime, so its blocks need padding.
def test_drawing_by_blocks_follows_the_softmax(words):
    logits = np.random.default_rng(words).normal(size=words).astype(np.float32)
    expected = 50000 * np.exp(logits) / np.exp(logits).sum()
    counts = np.bincount(sampling.draw(tf.tile(logits[None], [50000, 1]), SEED), minlength=words)
    assert np.sum((counts - expected) ** 2 / expected) < words + 4 * np.sqrt(2 * words)


def test_straight_through_is_one_hot_forward_and_soft_backward():
    logits, upstream = tf.random.stateless_normal([2, 4000, 6], SEED)
    outputs, gradients = [], []
    for hard in (False, True):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            outputs.append(gumbel.relax(logits, SEED + 1, 0.5, hard))
        gradients.append(tape.gradient(outputs[-1], logits, upstream))
    soft = outputs[0].numpy()
    np.testing.assert_array_equal(outputs[1], np.eye(6)[soft.argmax(1)])
    np.testing.assert_array_equal(*gradients)
    np.testing.assert_allclose(
        gradients[1], soft * (upstream - np.sum(soft * upstream, 1, keepdims=True)) / 0.5, atol=1e-5
    )
    np.testing.assert_allclose(np.mean(outputs[1], 0), np.mean(tf.nn.softmax(logits), 0), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["hierarchical", "context_aware", "att2all"])
def test_soft_gumbel_gradient_matches_finite_differences(kind):
    fused = kind != "att2all"
    model, discriminator = (
        tiny.captioner(tiny.settings(kind), fused=fused),
        tiny.discriminator("co_attention", fused=fused),
    )
    setup = Setup(
        Config(text=Text(max_words=3)),
        PHASES.settings("gumbel", temperature=2.0, feature_matching=1.0),
        model,
        discriminator,
    )
    batch = add_weights(
        tiny.regions(tiny.images(2)) | {"captions": tiny.tokens([(4, 2), (5, 6, 2)], 4)[:, None], "image": tf.range(2)}
    )
    step = tf.function(lambda: tiny.gradients("gumbel", setup, batch, SEED + 2), autograph=False)
    direction = {name: g.numpy() for name, g in step()[0].items()}
    squared = sum(np.sum(g**2) for g in direction.values())

    def loss(w):
        assign(model.model, {name: value.astype(np.float32) for name, value in w.items()})
        return float(step()[1]["loss"])

    assert tiny.slope(loss, tiny.weights(model), direction, 2e-3 / np.sqrt(squared)) == pytest.approx(squared, rel=0.02)
