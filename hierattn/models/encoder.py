"""The interface of encoders, and the resizing and pooling that they share."""

import keras
import numpy as np
import tensorflow as tf

from hierattn.data.images.resizing import IMAGENET_DEVIATION, IMAGENET_MEAN, Squeeze
from hierattn.models.precision import FLOAT32, Precision
from hierattn.models.weights import plain_variable


class Encoder(keras.Model):
    """A frozen network from pictures to regions.

    `call` takes a batch of preprocessed pictures and returns `features` `[batch, region, width]`.
    An object encoder adds `boxes` (left, top, right, bottom, from 0 to 1), `scores` and `labels`,
    best first, with all-zero rows where it found nothing.
    """

    #: False where `preprocess` keeps each picture's own size.
    batched = True
    #: True where `call` takes a batch whose size is unknown while it is traced.
    any_batch = False
    #: True where `call` traces its own parts, and should not be traced as a whole.
    traces_itself = False
    #: Regions per picture, and their width.
    feature_shape: tuple[int, int]
    #: What `preprocess` does, in a form that needs no TensorFlow. Only an encoder with one runs on the engine.
    squeeze: Squeeze | None = None

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        """One `[height, width, 3]` uint8 picture as the network's input."""
        raise NotImplementedError

    def stored(self) -> list[tf.Variable]:
        """Every variable that `call` reads, for a SavedModel."""
        return [plain_variable(weight) for weight in self.weights]

    def frozen(self, value: np.ndarray | tf.Tensor, precision: Precision = FLOAT32) -> tf.Variable:
        """A weight that is never trained, rounded for products at that precision."""
        value = precision.to_kernel(tf.cast(value, tf.float32))
        return plain_variable(
            self.add_weight(
                shape=value.shape, dtype=precision.dtype, initializer=lambda *_, **__: value, trainable=False
            )
        )


def resize(image: tf.Tensor, size: tuple[int, int] | tf.Tensor) -> tf.Tensor:
    """Bilinear with antialiasing, as Pillow does it; values stay between 0 and 255."""
    return tf.image.resize(image, size, antialias=True)


def standardize(image: tf.Tensor) -> tf.Tensor:
    """By ImageNet's channel means and deviations."""
    return (image / 255.0 - IMAGENET_MEAN) / IMAGENET_DEVIATION


def layer_norm(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, epsilon: float) -> tf.Tensor:
    """It is written in the form that OpenVINO recognises, and then runs as one operation."""
    centred = x - tf.reduce_mean(x, [-1], keepdims=True)
    return centred / tf.sqrt(tf.reduce_mean(tf.square(centred), [-1], keepdims=True) + epsilon) * scale + bias


def adaptive_max_pool(maps: tf.Tensor, grid: int) -> tf.Tensor:
    """`[batch, height, width, channel]` to `[batch, grid * grid, channel]`, with PyTorch's bins."""
    channels = maps.shape[-1]
    for axis in (1, 2):
        if maps.shape[axis] == grid:
            continue
        size = tf.shape(maps)[axis]
        first = tf.range(grid) * size // grid
        last = (tf.range(1, grid + 1) * size - 1) // grid
        members = tf.minimum(first[:, None] + tf.range(tf.reduce_max(last - first) + 1), last[:, None])
        maps = tf.reduce_max(tf.gather(maps, members, axis=axis), axis + 1)
    return tf.reshape(maps, [-1, grid * grid, channels])
