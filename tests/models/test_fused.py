"""The fused implementations equal the Keras models, and never stand in for a model that has been changed."""

import numpy as np
import pytest
import tensorflow as tf
import tiny

from hierattn import layers, models
from hierattn.config.models import DISCRIMINATORS, MODELS
from hierattn.config.phases import PHASES
from hierattn.config.schema import Config, Text
from hierattn.models import selection
from hierattn.models.base import Dimensions
from hierattn.models.build import build_captioner, build_discriminator
from hierattn.models.flat import FlatCaptioner, FlatDiscriminator
from hierattn.models.ops import cross_entropy
from hierattn.models.weights import assign
from hierattn.training.objectives.base import Setup
from hierattn.training.step import add_weights

SIZES = {"words": 9, "widths": tiny.WIDTHS, "embedding": 4, "units": 5, "local_units": 7}
CAPTIONS = tf.reshape(tiny.tokens([(4, 5, 2), (8, 3, 3, 7, 2), (2,), ()], 5), [2, 2, 5])
BATCH = add_weights(tiny.regions(tiny.images(2)) | {"captions": CAPTIONS, "image": tf.range(2)})


@pytest.mark.parametrize(
    ("objective", "captioner", "discriminator"),
    [
        ("mle", "hierarchical", "sentence"),
        ("scst", "att2all", "joint_embedding"),
        ("gumbel", "sentinel", "global_local_coherence"),
        ("discriminator", "non_attentional", "co_attention"),
        ("discriminator", "local", "sentence"),
        ("discriminator", "global", "global_local_coherence"),
    ],
)
def test_equal_metrics_and_gradients(objective, captioner, discriminator):
    config = Config(text=Text(max_words=4), discriminator=DISCRIMINATORS.settings(discriminator, mismatched=True))
    plain, fused = (
        tiny.gradients(
            objective,
            Setup(
                config,
                PHASES.settings(objective, feature_matching=1.0),
                tiny.captioner(tiny.settings(captioner), fused=fused),
                tiny.discriminator(discriminator, fused=fused),
            ),
            BATCH,
            tf.constant([1, 2], tf.int64),
        )
        for fused in (False, True)
    )
    assert any(np.abs(gradient).max() > 1e-3 for gradient in plain[0].values())
    tf.nest.map_structure(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=2e-5), plain, fused)


def halved(self, keys, query):
    return self.score(tf.tanh(keys[:, None] + self.query(query)[:, :, None]))[..., 0] / 2


def cell_without_forget_bias(self, inputs, hidden, cell):
    i, g, f, o = self.gates(inputs, hidden)
    cell = tf.sigmoid(f) * cell + tf.sigmoid(i) * tf.tanh(g)
    return tf.sigmoid(o) * tf.tanh(cell), cell


def output_with_one_dropout(self, inputs, training=False):
    mixed = tf.tanh(self.hidden(inputs["hidden"]) + self.context(inputs["context"]) + inputs["word"])
    return self.logits(self.dropout(mixed, training=training))


def changed(how, monkeypatch, **settings):
    model = models.HierarchicalCaptioner(**SIZES, **settings)
    if how == "subclass":
        return type("Mine", (models.HierarchicalCaptioner,), {})(**SIZES)
    if how == "replaced layer":
        model.global_branch.attention = layers.TanhAttention(3)
    elif how == "patched layer":
        model.global_branch.attention.scores = halved.__get__(model.global_branch.attention)
    elif how == "patched class":
        monkeypatch.setattr(layers.ReluAttention, "scores", halved)
    elif how == "edited cell":
        monkeypatch.setattr(layers.LSTMCell, "call", cell_without_forget_bias)
    elif how == "moved dropout":
        monkeypatch.setattr(layers.DeepOutput, "call", output_with_one_dropout)
    elif how == "stopped gradient":
        monkeypatch.setattr(layers.ReluAttention, "keys", lambda self, x: tf.stop_gradient(self.key(x)))
    elif how == "edited penalty":
        monkeypatch.setattr(models.HierarchicalCaptioner, "penalty", lambda *_: 0.0)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("kind", list(MODELS.classes))
def test_each_of_our_captioners_gets_its_fused_form(kind):
    model = build_captioner(tiny.settings(kind, dropout=0.5), Dimensions(9, tiny.WIDTHS))
    for training in (False, True):
        assert type(selection.flat_captioner(model, training=training)) is model.fused_class


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sentence", "global_coherence", "global_local_coherence", "co_attention"])
def test_each_of_our_discriminators_gets_its_fused_form_until_it_is_edited(kind, monkeypatch):
    model = build_discriminator(DISCRIMINATORS.settings(kind, units=4), Dimensions(9, tiny.WIDTHS))
    assert type(selection.flat_discriminator(model)) is model.fused_class
    monkeypatch.setattr(layers.LSTMCell, "call", cell_without_forget_bias)
    assert type(selection.flat_discriminator(model)) is FlatDiscriminator


@pytest.mark.parametrize("how", ["subclass", "replaced layer", "patched layer", "patched class", "edited cell"])
def test_a_changed_model_decodes_in_the_plain_form(how, monkeypatch):
    assert type(selection.flat_captioner(changed(how, monkeypatch))) is FlatCaptioner


@pytest.mark.slow
@pytest.mark.parametrize("how", ["edited cell", "moved dropout", "stopped gradient", "edited penalty"])
def test_a_changed_model_trains_in_the_plain_form(how, monkeypatch, capsys):
    assert type(selection.flat_captioner(changed(how, monkeypatch), training=True)) is FlatCaptioner
    assert "HierarchicalCaptioner has been changed" in capsys.readouterr().err


@pytest.mark.slow
def test_an_edited_attention_gets_its_true_gradient(monkeypatch):
    flat = selection.flat_captioner(changed("patched class", monkeypatch, dropout=0.0), training=True)
    tiny.scrambled(flat.model, 0)
    setup = Setup(Config(text=Text(max_words=4)), PHASES.settings("mle"), flat)
    gradient = tiny.gradients("mle", setup, BATCH, None)[0]["local/attention/w_a"].numpy()

    def loss(w):
        assign(flat.model, {name: value.astype(np.float32) for name, value in w.items()})
        return float(tiny.gradients("mle", setup, BATCH, None)[1]["loss"])

    size = np.linalg.norm(gradient)
    slope = tiny.slope(loss, tiny.weights(flat), {"local/attention/w_a": gradient / size}, 2e-2)
    assert slope == pytest.approx(size, rel=0.02)


@pytest.mark.parametrize("scale", [1, 300])
def test_our_cross_entropy_equals_tensorflows(scale):
    """At the larger scale, most targets have a probability that rounds to zero."""
    random = np.random.default_rng(0)
    logits = tf.constant(scale * random.standard_normal((50, 30), np.float32))
    targets, weights = random.integers(0, 30, 50, np.int32), random.standard_normal(50, np.float32)
    found = []
    for function in (cross_entropy, tf.nn.sparse_softmax_cross_entropy_with_logits):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            errors = function(targets, logits) * weights
        found.append((errors, tape.gradient(errors, logits)))
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
