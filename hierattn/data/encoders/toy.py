"""Encoders with no weights, for the demo: they find patches of colour in any picture."""

import numpy as np
import tensorflow as tf

from hierattn.models.base import Tensors
from hierattn.models.encoder import Encoder, resize

SIZE = 64
#: Red, orange, yellow, green, cyan, blue, purple and pink, as shares of the colour wheel.
HUES = np.array([0, 30, 57, 125, 182, 226, 274, 324], np.float32) / 360
SKETCH, PLACES = 6, 8
#: A patch spreads its label one pixel a round, so this joins patches as wide as the picture.
MAX_ROUNDS = SIZE


def hue_classes(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each pixel's nearest hue, and its chroma relative to the picture's highest."""
    offset = tf.abs(tf.image.rgb_to_hsv(images)[..., :1] - HUES)
    chroma = tf.reduce_max(images, 3) - tf.reduce_min(images, 3)
    strongest = tf.maximum(tf.reduce_max(chroma, [1, 2], keepdims=True), 0.05)
    return tf.argmin(tf.minimum(offset, 1 - offset), 3, tf.int32), chroma / strongest


def place_code(position: tf.Tensor) -> tf.Tensor:
    """A coordinate from 0 to 1, as soft steps: the last axis grows by `PLACES`."""
    return tf.tanh(6 * (position[..., None] - (np.arange(PLACES, dtype=np.float32) + 0.5) / PLACES))


class ToyGrid(Encoder):
    """For each cell: its share of each hue, its mean colour and its place.

    A cell with no colour is padding. Among so many empty cells, attention takes too long to learn for a demo.
    """

    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.feature_shape = (grid * grid, len(HUES) + 4 + 2 * PLACES)

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        return resize(image, (4 * self.grid, 4 * self.grid)) / 255

    def call(self, images: tf.Tensor) -> Tensors:
        hue, chroma = hue_classes(images)
        pixels = tf.concat([3 * tf.one_hot(hue, len(HUES)) * chroma[..., None], chroma[..., None], images - 0.5], 3)
        cells = tf.reshape(tf.nn.avg_pool2d(pixels, 4, 4, "VALID"), [-1, self.grid**2, pixels.shape[3]])
        centres = (np.indices((self.grid, self.grid), np.float32).reshape(2, -1).T + 0.5) / self.grid
        places = tf.reshape(place_code(tf.constant(centres)), [1, self.grid**2, -1]) / 2
        coloured = tf.cast(cells[..., len(HUES), None] > 0.08, tf.float32)
        return {"features": tf.concat([cells, tf.tile(places, [tf.shape(cells)[0], 1, 1])], 2) * coloured}


class ToyObjects(Encoder):
    """Connected patches of one hue, largest first: each one's hue, place and a sketch of its shape."""

    def __init__(self, objects: int) -> None:
        super().__init__()
        self.objects = objects
        self.feature_shape = (objects, len(HUES) + 2 * PLACES + SKETCH**2 + 4)

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        return resize(image, (SIZE, SIZE)) / 255

    def patches(self, hue: tf.Tensor, coloured: tf.Tensor) -> tf.Tensor:
        """Labels each coloured pixel with the highest pixel number in its patch, and the others 0."""

        def neighbours(x: tf.Tensor) -> list[tf.Tensor]:
            padded = tf.pad(x, [[0, 0], [1, 1], [1, 1]])
            return [padded[:, y : y + SIZE, x : x + SIZE] for y, x in ((0, 1), (2, 1), (1, 0), (1, 2))]

        kind = (hue + 1) * coloured
        joined = [tf.cast(tf.equal(kind, other), tf.int32) for other in neighbours(kind)]

        def spread(labels: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            grown = labels
            for other, same in zip(neighbours(labels), joined, strict=True):
                grown = tf.maximum(grown, other * same)
            return grown, tf.reduce_any(tf.not_equal(grown, labels))

        labels = coloured * tf.reshape(tf.range(1, SIZE**2 + 1), [SIZE, SIZE])
        return tf.while_loop(lambda _, changed: changed, spread, (labels, True), maximum_iterations=MAX_ROUNDS)[0]

    def call(self, images: tf.Tensor) -> Tensors:
        hue, chroma = hue_classes(images)
        labels = self.patches(hue, tf.cast(chroma > 0.35, tf.int32))
        count, kinds = tf.shape(labels)[0], SIZE**2 + 1
        areas = tf.math.unsorted_segment_sum(
            tf.ones_like(labels), labels + kinds * tf.range(count)[:, None, None], count * kinds
        )
        area, chosen = tf.math.top_k(tf.reshape(areas, [count, kinds])[:, 1:], self.objects)
        found = tf.cast(area >= 8, tf.float32)  # [B, K]
        masks = tf.cast(tf.equal(labels[:, None], chosen[..., None, None] + 1), tf.float32)  # [B, K, SIZE, SIZE]
        spans = [tf.reduce_max(masks, axis) for axis in (2, 3)]
        left, top = (tf.cast(tf.argmax(span, 2), tf.float32) for span in spans)
        right, bottom = (SIZE - tf.cast(tf.argmax(span[..., ::-1], 2), tf.float32) for span in spans)
        windows = tf.reshape(tf.stack([top, left, bottom - 1, right - 1], 2), [-1, 4]) / (SIZE - 1)
        crops = tf.image.crop_and_resize(
            tf.reshape(masks, [-1, SIZE, SIZE, 1]), windows, tf.range(count * self.objects), (2 * SKETCH,) * 2
        )
        sketch = tf.reshape(tf.nn.avg_pool2d(crops, 2, 2, "VALID"), [-1, self.objects, SKETCH**2])
        boxes = tf.stack([left, top, right, bottom], 2) / SIZE
        colour = tf.gather(tf.reshape(hue, [count, -1]), chosen, batch_dims=1)
        places = tf.reshape(place_code((boxes[..., :2] + boxes[..., 2:]) / 2), [-1, self.objects, 2 * PLACES])
        features = tf.concat([3 * tf.one_hot(colour, len(HUES)), places, 2 * sketch - 1, boxes], 2)
        return {
            "features": features * found[..., None],
            "boxes": boxes * found[..., None],
            "scores": tf.cast(area, tf.float32) / SIZE**2 * found,
            "labels": (colour + 1) * tf.cast(found, tf.int32),
        }
