"""The settings that go beyond Yan et al.'s policy gradient."""

import numpy as np
import tensorflow as tf
import tiny

from hierattn.config.models import DISCRIMINATORS
from hierattn.config.phases import PHASES
from hierattn.config.schema import Config, Text
from hierattn.models.base import Dimensions
from hierattn.models.build import build_discriminator
from hierattn.models.ops import fold
from hierattn.models.selection import flat_discriminator
from hierattn.models.weights import arrays, variables
from hierattn.training.objectives.base import Setup
from hierattn.training.step import add_weights

SEED = tf.constant([1, 2], tf.int64)
CAPTIONS = tf.reshape(tiny.tokens([(4, 5, 2), (8, 3, 7, 2), (3, 2), (6, 2)], 4), [2, 2, 4])
BATCH = add_weights(tiny.regions(tiny.images(2)) | {"captions": CAPTIONS, "image": tf.range(2)})


def gradient(objective, seed=SEED, **settings):
    phase = PHASES.settings(objective, reward="constant", **settings)
    setup = Setup(Config(text=Text(max_words=3)), phase, tiny.captioner(tiny.settings("local")))
    found = tiny.gradients(objective, setup, BATCH, seed)[0]
    return np.concatenate([found[name].numpy().ravel() for name in sorted(found)])


def test_mixed_in_likelihood_adds_its_gradient():
    expected = gradient("policy_gradient", fold(SEED, 0)) + 0.3 * gradient("mle")
    np.testing.assert_allclose(gradient("policy_gradient", mle_weight=0.3), expected, atol=1e-5)


def test_the_previous_value_cancels_a_constant_reward():
    assert np.abs(gradient("policy_gradient")).max() > 0.01
    np.testing.assert_allclose(gradient("policy_gradient", baseline="previous_value"), 0, atol=1e-6)


def test_a_centred_discriminator_stores_each_branchs_mean_and_scale():
    pictures = [{name: 50 + len(name) * x for name, x in picture.items()} for picture in tiny.images(12)]
    model = build_discriminator(
        DISCRIMINATORS.settings("global_local_coherence", units=4, center=True), Dimensions(9, tiny.WIDTHS)
    )
    model.adapt([tiny.regions(pictures[:5]), tiny.regions(pictures[5:])])
    means = [np.array([picture[name].mean(0) for picture in pictures]) for name in tiny.WIDTHS]
    expected = np.hstack([(x - x.mean(0)) / x.var(0).mean() ** 0.5 for x in means]) @ arrays(model)["image/w"]
    for fused in (False, True):
        flat = flat_discriminator(model, fused)
        assert ("fused" in type(flat).__module__) == fused
        np.testing.assert_allclose(flat.encode(tiny.regions(pictures))["image"], expected, atol=1e-4)
    assert len(arrays(model)) - len(variables(model, trainable=True)) == 4


def test_the_capacity_control_reads_its_neighbours_objects():
    own, pictures = tiny.captioner(tiny.settings()), tiny.images(2)
    swapped = [picture | {"local": other["local"]} for picture, other in zip(pictures, pictures[::-1], strict=True)]
    expected, usual = (own.teacher_force(own.encode(tiny.regions(x)), CAPTIONS).logits for x in (swapped, pictures))
    control = tiny.captioner(tiny.settings(shuffle_objects=True))
    found = control.teacher_force(control.encode(tiny.regions(pictures)), CAPTIONS).logits
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert np.abs(found - usual).max() > 0.1
