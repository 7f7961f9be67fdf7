"""The NumPy versions see no padding, so agreeing with them also shows that padding changes nothing."""

import numpy as np
import pytest
import reference
import tensorflow as tf
import tiny

from hierattn.config.phases import PHASES
from hierattn.config.schema import Config, Decoding, Text
from hierattn.decoding.describe import describe
from hierattn.models.rows import Grid, Tiles
from hierattn.training.objectives.base import Setup
from hierattn.training.step import add_weights

CAPTIONERS = {
    "hierarchical": tiny.settings(),
    "paper": tiny.settings(global_state="previous", output="linear", gate=False, attention_penalty=0.0),
    "projected": tiny.settings(projection=3, normalize=True),
    "global": tiny.settings("global"),
    "local": tiny.settings("local"),
    **{kind: tiny.settings(kind) for kind in ("non_attentional", "att2all", "sentinel", "context_aware")},
}
DISCRIMINATOR_KINDS = ["sentence", "global_coherence", "global_local_coherence", "joint_embedding", "co_attention"]
CAPTIONS = [(4, 5, 2), (8, 3, 3, 7, 6, 2), (2,), (), (6, 6, 4, 2), (7, 2)]  # Two for each image; one slot is empty.
PICTURES = tiny.images(3)
FORMS = pytest.mark.parametrize("fused", [False, True], ids=["plain", "fused"])


@pytest.mark.slow
@pytest.mark.parametrize("name", CAPTIONERS)
@FORMS
def test_loss_and_the_gradient_of_each_weight(name, fused):
    settings, limit = CAPTIONERS[name], 7
    model, smoothing = tiny.captioner(settings, fused=fused), 0.2 * (name == "projected")
    targets = (1 - smoothing) * np.eye(model.words) + smoothing / model.words

    def loss(w):
        total = 0
        for row, caption in enumerate(CAPTIONS):
            if caption:
                steps = reference.steps(w, settings, PICTURES[row // 2], [*caption, *[0] * (limit - len(caption))])
                total -= sum(
                    targets[y] @ np.log(reference.softmax(logits))
                    for y, (logits, _) in zip(caption, steps, strict=False)
                )
                if settings.kind in ("hierarchical", "global"):
                    total += settings.attention_penalty * np.sum((16 / 196 - sum(a["global"] for _, a in steps)) ** 2)
        return total / 5

    setup = Setup(Config(text=Text(max_words=limit - 1)), PHASES.settings("mle", label_smoothing=smoothing), model)
    batch = tiny.regions(PICTURES) | {
        "captions": tf.reshape(tiny.tokens(CAPTIONS, limit), [3, 2, limit]),
        "image": tf.range(3),
    }
    gradients, figures = tiny.gradients("mle", setup, add_weights(batch), None)
    w, random = tiny.weights(model), np.random.default_rng(0)
    assert gradients.keys() == w.keys()
    assert figures["loss"].numpy() == pytest.approx(loss(w), rel=1e-5)
    for weight, gradient in gradients.items():
        direction = random.normal(size=gradient.shape)
        expected = tiny.slope(loss, w, {weight: direction})
        assert np.sum(gradient * direction) == pytest.approx(expected, rel=1e-3, abs=1e-4), weight


@pytest.mark.slow
@pytest.mark.parametrize("name", CAPTIONERS)
@pytest.mark.parametrize("fast", [False, True], ids=["grid", "tiles"])
@FORMS
def test_single_steps_and_attention(name, fast, fused):
    model, caption = tiny.captioner(CAPTIONERS[name], fused=fused), (4, 8, 3, 2)
    memory = model.encode(tiny.regions(PICTURES))
    memory = model.specialize(memory, 1000) if fast else memory
    rows = Tiles(tf.constant([0] * 35 + [2] * 2)) if fast else Grid(3, 2)
    state, owners = model.initial_state(memory, rows), rows.image.numpy()
    expected = [reference.steps(tiny.weights(model), CAPTIONERS[name], picture, caption) for picture in PICTURES]
    for step, word in enumerate((1, *caption[:-1])):
        logits, state, attention = model.step(memory, state, tf.fill([len(owners)], word), rows)
        np.testing.assert_allclose(logits, [expected[image][step][0] for image in owners], atol=2e-5)
        for branch in model.branches:
            alphas = tiny.padded([expected[image][step][1][branch] for image in owners], 5)
            np.testing.assert_allclose(attention[f"{branch}_attention"], alphas, atol=1e-5)


@pytest.mark.parametrize("kind", DISCRIMINATOR_KINDS)
@FORMS
def test_discriminator_on_ids_one_hots_and_from_a_prefix(kind, fused):
    discriminator, captions = tiny.discriminator(kind, fused=fused), [c or (5, 2) for c in CAPTIONS]
    expected = [
        reference.discriminator_logit(tiny.weights(discriminator), kind, PICTURES[row // 2], c)
        for row, c in enumerate(captions)
    ]
    memory, tokens, rows = discriminator.encode(tiny.regions(PICTURES)), tiny.tokens(captions, 8), Grid(3, 2)
    lengths = tf.constant(list(map(len, captions)))
    np.testing.assert_allclose(discriminator.score(memory, tokens, rows).logit, expected, atol=2e-5)
    junk_after_end = tf.one_hot(tf.where(tokens == 0, 4, tokens), 9)
    np.testing.assert_allclose(discriminator.score(memory, junk_after_end, rows, lengths).logit, expected, atol=2e-5)
    chosen = tf.constant([0, 1, 4])
    scorer = discriminator.completion_scorer(memory, tokens)
    resumed = scorer(tf.gather(tokens, chosen), Tiles(chosen // 2), chosen, tf.constant([2, 2, 2]))
    np.testing.assert_allclose(resumed.logit, np.take(expected, chosen), atol=2e-5)


@pytest.mark.slow
@FORMS
def test_an_image_without_objects_trains_and_decodes(fused):
    model, regions = tiny.captioner(tiny.settings(projection=3), fused=fused), tiny.regions(PICTURES)
    regions["local"] *= [[[1.0]], [[0.0]], [[1.0]]]
    batch = regions | {"captions": tiny.tokens([(4, 2)] * 3, 21)[:, None], "image": tf.range(3)}
    gradients, _ = tiny.gradients("mle", Setup(Config(), PHASES.settings("mle"), model), add_weights(batch), None)
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())
    output = describe(model, regions, Decoding())
    assert not output["local_attention"][1].numpy().any() and np.isfinite(output["global_attention"]).all()


def test_released_size_has_the_authors_parameter_count():
    from hierattn.benchmark.cases import SCALES
    from hierattn.models.build import build_captioner

    model = build_captioner(SCALES["released"].model, SCALES["released"].dimensions)
    assert round(model.count_params() / 1e6, 1) == 81.3
