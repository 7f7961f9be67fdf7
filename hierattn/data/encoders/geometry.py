"""Where each object is and how large, as further features. A detector's FC6 vectors do not say that."""

import numpy as np
import tensorflow as tf

from hierattn.layers.masking import region_mask
from hierattn.models.base import Tensors
from hierattn.models.encoder import Encoder

#: The angular rates at which each of a box's four measures is coded.
RATES = np.pi * np.array([1, 2, 4, 8], np.float32)
WIDTH = 2 * 4 * len(RATES)


def box_code(boxes: tf.Tensor) -> tf.Tensor:
    """From `[B, R, 4]` to `[B, R, WIDTH]`: sines and cosines of the centre, the width and the height."""
    first, last = tf.split(boxes, 2, 2)
    angles = tf.repeat(tf.concat([(first + last) / 2, last - first], 2), len(RATES), 2) * np.tile(RATES, 4)
    return tf.concat([tf.sin(angles), tf.cos(angles)], 2)


class WithGeometry(Encoder):
    def __init__(self, objects: Encoder) -> None:
        super().__init__()
        self.objects, self.squeeze = objects, objects.squeeze
        self.batched, self.any_batch, self.traces_itself = objects.batched, objects.any_batch, objects.traces_itself
        self.feature_shape = (objects.feature_shape[0], objects.feature_shape[1] + WIDTH)

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        return self.objects.preprocess(image)

    def stored(self) -> list[tf.Variable]:
        return self.objects.stored()

    def call(self, images: tf.Tensor) -> Tensors:
        found = self.objects.call(images)
        code = box_code(found["boxes"]) * tf.expand_dims(region_mask(found["features"]), 2)  # Padding stays zero.
        return found | {"features": tf.concat([found["features"], code], 2)}
