"""The fused forms equal the plain ones, and never stand in for a model that has been changed."""

import numpy as np
import pytest
import tensorflow as tf
import tiny

from hierattn import layers, models
from hierattn.config.schema import Config, Discriminator, Phase, Text
from hierattn.models.forms import CaptionerForm
from hierattn.models.fused import selection
from hierattn.models.weights import assign
from hierattn.training.objectives.base import Setup
from hierattn.training.step import weigh

SIZES = {"words": 9, "widths": tiny.WIDTHS, "embedding": 4, "units": 5, "local_units": 7, "dropout": 0.0}
CAPTIONS = tf.reshape(tiny.tokens([(4, 5, 2), (8, 3, 3, 7, 2), (2,), ()], 5), [2, 2, 5])
BATCH = weigh(tiny.regions(tiny.images(2)) | {"captions": CAPTIONS, "image": tf.range(2)})


def test_the_fused_forms_were_tested_against_these_very_files():
    """If the other tests here pass after your edit, put the new digests in `selection.TESTED`."""
    assert {module: selection.source_digest(module) for module in selection.TESTED} == selection.TESTED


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
    config = Config(text=Text(max_words=4), discriminator=Discriminator(discriminator, mismatched=True))
    plain, fused = (
        tiny.gradients(
            objective,
            Setup(
                config,
                Phase(objective, feature_matching=1.0),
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


def edited(how, monkeypatch):
    model = models.HierarchicalCaptioner(**SIZES)
    if how == "subclass":
        return type("Mine", (models.HierarchicalCaptioner,), {})(**SIZES)
    if how == "replaced layer":
        model.global_branch.attention = layers.TanhAttention(3)
    elif how == "removed layer":
        model.local_branch.gate = None
    elif how == "patched layer":
        model.global_branch.attention.scores = halved.__get__(model.global_branch.attention)
    elif how == "patched class":
        monkeypatch.setattr(layers.ReluAttention, "scores", halved)
    elif how == "edited file":
        monkeypatch.setitem(selection.TESTED, "hierattn.layers.attention", "as it was")
        monkeypatch.setattr(selection, "_is_edited", selection._is_edited.__wrapped__)
    return model


@pytest.mark.parametrize(
    "how", ["subclass", "replaced layer", "removed layer", "patched layer", "patched class", "edited file"]
)
def test_a_changed_model_gets_the_plain_form(how, monkeypatch):
    assert type(selection.captioner_form(edited("not", monkeypatch))) is not CaptionerForm
    assert type(selection.captioner_form(edited(how, monkeypatch))) is CaptionerForm


def test_an_edited_attention_gets_its_true_gradient(monkeypatch):
    form = selection.captioner_form(edited("patched class", monkeypatch))
    tiny.scrambled(form.model, 0)
    setup = Setup(Config(text=Text(max_words=4)), Phase(), form)
    gradient = tiny.gradients("mle", setup, BATCH, None)[0]["local/attention/w_a"].numpy()

    def loss(w):
        assign(form.model, {name: value.astype(np.float32) for name, value in w.items()})
        return float(tiny.gradients("mle", setup, BATCH, None)[1]["loss"])

    size = np.linalg.norm(gradient)
    slope = tiny.slope(loss, tiny.weights(form), {"local/attention/w_a": gradient / size}, 2e-2)
    assert slope == pytest.approx(size, rel=0.02)
