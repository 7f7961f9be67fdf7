"""Against a checkpoint and outputs of the authors' own code."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tiny

from hierattn.benchmark.baseline import PlainGenerator
from hierattn.config.phases import PHASES
from hierattn.config.schema import Config, Decoding, Runtime
from hierattn.decoding.describe import describe
from hierattn.models.build import build_captioner
from hierattn.models.flat import FlatCaptioner
from hierattn.models.fused_ops import tracing_options
from hierattn.models.weights import arrays, assign
from hierattn.models.yan.convert import convert, read_checkpoint, sizes_of
from hierattn.training.objectives.base import Setup
from hierattn.training.step import Update, add_weights

PARITY = Path(__file__).parents[1] / "parity"
EXPECTED = dict(np.load(PARITY / "expected.npz"))
REGIONS = {branch: tf.constant(EXPECTED[f"{branch}_features"]) for branch in ("global", "local")}
CAPTIONS = EXPECTED["captions"][:, None, 1:].astype(np.int32)


def assert_close(ours, theirs, name=""):
    assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max(), name


def load(xla=False, fused=True):
    weights = convert(read_checkpoint(str(PARITY / "model")))
    settings, dimensions = sizes_of(weights)
    model = build_captioner(dataclasses.replace(settings, dropout=0.0), dimensions)
    assign(model, weights)
    return Setup(
        Config(runtime=Runtime(xla=xla)), PHASES.settings("mle"), (model.fused_class if fused else FlatCaptioner)(model)
    )


def batch(copies=1):
    return {**REGIONS, "captions": tf.constant(CAPTIONS.repeat(copies, 1)), "image": tf.range(6)}


def test_word_probabilities():
    inputs = {f"{branch}_features": x for branch, x in REGIONS.items()} | {"tokens": CAPTIONS[:, 0]}
    ours = tf.nn.softmax(load().captioner.model(inputs)).numpy()
    real = CAPTIONS[:, 0] > 0
    assert_close(ours[real], EXPECTED["word_probs"][real])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("copies", "xla", "projected"), [(1, False, False), (1, True, False), (3, True, True), (2, False, None)]
)
def test_loss_and_every_gradient(copies, xla, projected, monkeypatch):
    setup = load(fused=projected is not None)
    # Both of the fused ways to the context product, whichever is cheaper here.
    for branch in setup.captioner.lstms.values() if projected is not None else ():

        def specialize(memory, steps, kernel=branch.recurrent.w_context):
            return memory._replace(values=memory.features @ kernel) if projected else memory

        monkeypatch.setattr(branch, "specialize", specialize)
    with tracing_options(xla=xla):
        gradients, figures = tf.function(lambda b: tiny.gradients("mle", setup, add_weights(b), None))(batch(copies))
    assert_close(figures["loss"].numpy(), EXPECTED["loss"])
    theirs = convert({name[5:]: value for name, value in EXPECTED.items() if name.startswith("grad/")})
    assert set(theirs) == set(gradients)
    for name, gradient in gradients.items():
        assert_close(gradient.numpy(), theirs[name], name)


@pytest.mark.slow
@pytest.mark.parametrize("fused", [False, True])
def test_five_adam_steps(fused):
    update = Update(load(xla=True, fused=fused), "mle")
    losses = [update(batch(), 0, number, 1e-3)["loss"].numpy() for number in range(1, 7)]
    assert_close(np.array(losses[1:]), EXPECTED["loss_after_adam_steps"])


@pytest.mark.slow
@pytest.mark.parametrize("fused", [False, True])
def test_greedy_tokens_attention_and_gates(fused):
    model = load(fused=fused).captioner
    with tracing_options(xla=True):
        ours = tf.function(lambda regions: describe(model, regions, Decoding()))(REGIONS)
    for row, tokens in enumerate(EXPECTED["greedy_tokens"]):
        length = list(tokens).index(2) + 1
        assert list(ours["tokens"][row, :length]) == list(tokens[:length])
        assert not ours["tokens"][row, length:].numpy().any()
        for branch in REGIONS:
            assert_close(ours[f"{branch}_attention"][row, :length], EXPECTED[f"greedy_{branch}_alpha"][row, :length])
            assert_close(ours[f"{branch}_gate"][row, :length], EXPECTED[f"greedy_{branch}_gate"][row, :length])


def test_the_benchmarks_baseline_is_the_authors_graph():
    plain = PlainGenerator(arrays(load().captioner.model))
    assert_close(plain.training_loss(REGIONS, tf.constant(CAPTIONS[:, 0])).numpy(), EXPECTED["loss"])
    np.testing.assert_array_equal(plain.generate(REGIONS, 30), EXPECTED["greedy_tokens"])
