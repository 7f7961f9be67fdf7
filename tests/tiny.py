"""Small random models and inputs."""

import numpy as np
import tensorflow as tf

from hierattn.config.models import DISCRIMINATORS, MODELS
from hierattn.models.base import Dimensions
from hierattn.models.build import build_captioner, build_discriminator
from hierattn.models.flat import FlatCaptioner, FlatDiscriminator
from hierattn.models.weights import arrays, assign
from hierattn.training.objectives import base
from hierattn.training.objectives.build import build_objective

WIDTHS = {"global": 6, "local": 5}


def settings(kind="hierarchical", **changes):
    return MODELS.settings(kind, **{"embedding": 4, "units": 5, "local_units": 7, "dropout": 0.0, **changes})


def scrambled(model, seed):
    """Biases start at zero, which would hide their mistakes."""
    random = np.random.default_rng(seed)
    assign(
        model, {name: random.normal(0, 0.6, v.shape).astype(np.float32) for name, v in sorted(arrays(model).items())}
    )
    return model


def captioner(model, words=9, seed=0, fused=True):
    keras_model = scrambled(build_captioner(model, Dimensions(words, WIDTHS)), seed)
    return (keras_model.fused_class if fused else FlatCaptioner)(keras_model)


def discriminator(kind, words=9, fused=True):
    model = build_discriminator(DISCRIMINATORS.settings(kind, units=4), Dimensions(words, WIDTHS))
    return (model.fused_class if fused else FlatDiscriminator)(scrambled(model, 1))


def weights(flat):
    return {name: value.astype(np.float64) for name, value in arrays(flat.model).items()}


def gradients(objective, setup, batch, seed):
    return base.gradients(build_objective(setup, objective), batch, seed)


def images(count, seed=0):
    """Each with its own number of regions."""
    random = np.random.default_rng(seed)
    return [
        {b: random.normal(size=(2 + (i + len(b)) % 3, width)).astype(np.float32) for b, width in WIDTHS.items()}
        for i in range(count)
    ]


def padded(rows, length):
    return np.array([np.pad(row, [(0, length - len(row))] + [(0, 0)] * (np.ndim(row) - 1)) for row in rows])


def regions(pictures, count=5):
    return {branch: tf.constant(padded([picture[branch] for picture in pictures], count)) for branch in WIDTHS}


def tokens(captions, length):
    return tf.constant(padded([np.array(caption, np.int32) for caption in captions], length))


def slope(function, w, direction, step=1e-5):
    """The derivative of `function(weights)` along `direction`."""
    ahead, behind = ({name: w[name] + sign * step * direction.get(name, 0) for name in w} for sign in (1, -1))
    return (function(ahead) - function(behind)) / (2 * step)
