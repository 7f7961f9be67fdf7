"""Against a checkpoint and outputs of the authors' own code."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from hierattn import original
from hierattn.benchmark.baseline import PlainGenerator
from hierattn.config.schema import Config, Decoding, Phase, Runtime
from hierattn.decoding.describe import describe
from hierattn.models.build import build_captioner
from hierattn.models.ops import arithmetic
from hierattn.training import objectives
from hierattn.training.step import Update, weigh

PARITY = Path(__file__).parents[1] / "parity"
EXPECTED = dict(np.load(PARITY / "expected.npz"))
REGIONS = {branch: tf.constant(EXPECTED[f"{branch}_features"]) for branch in ("global", "local")}
CAPTIONS = EXPECTED["captions"][:, None, 1:].astype(np.int32)


def assert_close(ours, theirs, name=""):
    assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max(), name


def load(xla=False):
    weights = original.convert(original.read_checkpoint(str(PARITY / "model")))
    settings, dimensions = original.sizes_of(weights)
    model = build_captioner(dataclasses.replace(settings, dropout=0.0), dimensions)
    model.assign(weights)
    return objectives.Setup(Config(runtime=Runtime(xla=xla)), Phase(), model)


def batch(copies=1):
    return {**REGIONS, "captions": tf.constant(CAPTIONS.repeat(copies, 1)), "image": tf.range(6)}


def test_word_probabilities():
    ours = load().captioner(REGIONS, tf.constant(CAPTIONS)).numpy()[:, 0]
    real = CAPTIONS[:, 0] > 0
    assert_close(ours[real], EXPECTED["word_probs"][real])


@pytest.mark.parametrize(("copies", "xla", "projected"), [(1, False, False), (1, True, False), (3, True, True)])
def test_loss_and_every_gradient(copies, xla, projected, monkeypatch):
    setup = load()
    for branch in setup.captioner.lstms.values():  # Both forms of the context product, whichever is cheaper here.

        def specialize(memory, steps, kernel=branch.recurrent.w_context):
            return memory._replace(values=memory.features @ kernel) if projected else memory

        monkeypatch.setattr(branch, "specialize", specialize)
    with arithmetic(xla=xla):
        gradients, figures = tf.function(lambda b: objectives.mle(setup, weigh(b), None))(batch(copies))
    assert_close(figures["loss"].numpy(), EXPECTED["loss"])
    theirs = original.convert({name[5:]: value for name, value in EXPECTED.items() if name.startswith("grad/")})
    assert set(theirs) == set(setup.captioner.named)
    for name, gradient in zip(setup.captioner.named, gradients, strict=True):
        assert_close(gradient.numpy(), theirs[name], name)


def test_five_adam_steps():
    update = Update(load(xla=True), "mle")
    losses = [update(batch(), 0, number, 1e-3)["loss"].numpy() for number in range(1, 7)]
    assert_close(np.array(losses[1:]), EXPECTED["loss_after_adam_steps"])


def test_greedy_tokens_attention_and_gates():
    model = load().captioner
    with arithmetic(xla=True):
        ours = tf.function(lambda regions: describe(model, regions, Decoding()))(REGIONS)
    for row, tokens in enumerate(EXPECTED["greedy_tokens"]):
        length = list(tokens).index(2) + 1
        assert list(ours["tokens"][row, :length]) == list(tokens[:length])
        assert not ours["tokens"][row, length:].numpy().any()
        for branch in REGIONS:
            assert_close(ours[f"{branch}_attention"][row, :length], EXPECTED[f"greedy_{branch}_alpha"][row, :length])
            assert_close(ours[f"{branch}_gate"][row, :length], EXPECTED[f"greedy_{branch}_gate"][row, :length])


def test_the_benchmarks_baseline_is_the_authors_graph():
    plain = PlainGenerator(load().captioner.arrays())
    assert_close(plain.training_loss(REGIONS, tf.constant(CAPTIONS[:, 0])).numpy(), EXPECTED["loss"])
    np.testing.assert_array_equal(plain.generate(REGIONS, 30), EXPECTED["greedy_tokens"])
