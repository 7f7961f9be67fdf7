"""What all encoders share: the interface, resizing, grid pooling and pretrained weights."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from hierattn.errors import UserError
from hierattn.layers.masking import standardized
from hierattn.models.weights import plain_variable
from hierattn.pretrained.hub import WEIGHTS, Repository
from hierattn.vision.products import FLOAT32, Products

Tensors = dict[str, tf.Tensor]

Weights = dict[str, np.ndarray]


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
    #: Regions per picture, and their width.
    feature_shape: tuple[int, int]

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        """One `[height, width, 3]` uint8 picture as the network's input."""
        raise NotImplementedError

    def stored(self) -> list[tf.Variable]:
        """Every variable that `call` reads, for a SavedModel."""
        return [plain_variable(weight) for weight in self.weights]

    def frozen(self, value: np.ndarray | tf.Tensor, products: Products = FLOAT32) -> tf.Variable:
        """With `products`, for a weight that is one of their inputs."""
        value = products.low(tf.cast(value, tf.float32))
        return plain_variable(
            self.add_weight(
                shape=value.shape, dtype=products.dtype, initializer=lambda *_, **__: value, trainable=False
            )
        )


def resize(image: tf.Tensor, size: tuple[int, int] | tf.Tensor) -> tf.Tensor:
    """Bilinear with antialiasing, as Pillow does it; values stay between 0 and 255."""
    return tf.image.resize(image, size, antialias=True)


def standardize(image: tf.Tensor) -> tf.Tensor:
    """By ImageNet's channel means and deviations."""
    return (image / 255.0 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def layer_norm(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, epsilon: float) -> tf.Tensor:
    return standardized(x, epsilon) * scale + bias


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


def pretrained_weights(repository: Repository, local_file: str | None = None) -> Weights:
    import safetensors.numpy

    if local_file is None:
        if repository.other_weights():
            raise UserError(f"{repository.file(WEIGHTS)} is not the file of revision {repository.revision}")
        local_file = str(repository.file(WEIGHTS))
    try:
        return safetensors.numpy.load_file(Path(local_file))
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"cannot read {local_file} as safetensors weights: {error}") from None
