"""Which image each flat row belongs to.

Products with weights want all rows in one matrix; attention wants them beside their image. A layout's
`per_image` passes rows to a function in the shape `[image, slot, ...]` and takes its results back flat.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import tensorflow as tf

from hierattn.models.ops import sizes, take

Size: TypeAlias = int | tf.Tensor
PerImage = Callable[..., Sequence[tf.Tensor]]


@dataclass(frozen=True)
class Grid:
    """A slot for each of an image's `sequences`. `slots` lists the occupied ones in row order; None means all."""

    images: Size
    sequences: Size
    slots: tf.Tensor | None = None

    @property
    def image(self) -> tf.Tensor:
        return (tf.range(self.images * self.sequences) if self.slots is None else self.slots) // self.sequences

    def group(self, x: tf.Tensor) -> tf.Tensor:
        rest = sizes(x)[1:]
        if self.slots is not None:
            x = scatter_rows(x, self.slots, self.images * self.sequences)
        return tf.reshape(x, [self.images, self.sequences, *rest])

    def flatten(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(x, [self.images * self.sequences, *sizes(x)[2:]])
        return x if self.slots is None else take(x, self.slots)

    def per_image(self, function: PerImage, shared: Sequence[tf.Tensor], rows: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return [self.flatten(result) for result in function(*shared, *map(self.group, rows))]

    def select(self, rows: tf.Tensor) -> "Grid":
        return Grid(self.images, self.sequences, rows if self.slots is None else tf.gather(self.slots, rows))


class Tiles:
    """Any number of rows for each image, sorted by image, as roll-outs leave them. Not differentiable.

    A grid would be as wide as the busiest image. Here an image takes as many fixed-size tiles as it needs.
    """

    SIZES = (8, 16, 32)

    def __init__(self, image: tf.Tensor, size: int = 32) -> None:
        self.image, self.size = image, size
        row = tf.range(tf.size(image))
        rank = row - tf.searchsorted(image, image)
        opens_tile = tf.equal(rank % size, 0)
        first = tf.boolean_mask(row, opens_tile)
        self.owner = tf.gather(image, first)
        self.members = tf.minimum(first[:, None] + tf.range(size), tf.size(image) - 1)  # Spare slots are ignored.
        self.place = (tf.cumsum(tf.cast(opens_tile, tf.int32)) - 1) * size + rank % size

    @classmethod
    def size_for(cls, rollouts: int) -> int:
        """An image has about four unfinished rows for each roll-out of a prefix, and spare slots cost time."""
        return next((size for size in cls.SIZES if size >= 4 * rollouts), cls.SIZES[-1])

    def per_image(self, function: PerImage, shared: Sequence[tf.Tensor], rows: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        results = function(*(tf.gather(x, self.owner) for x in shared), *(tf.gather(x, self.members) for x in rows))
        return [tf.gather(tf.reshape(x, [-1, *sizes(x)[2:]]), self.place) for x in results]

    def select(self, rows: tf.Tensor) -> "Tiles":
        return Tiles(tf.gather(self.image, rows), self.size)


Rows = Grid | Tiles


def scatter_rows(x: tf.Tensor, rows: tf.Tensor, count: Size) -> tf.Tensor:
    """`count` rows, of which those not given are zero."""
    if all(x.shape[1:]):
        return tf.scatter_nd(rows[:, None], x, [count, *x.shape[1:]])
    # Unlike `tf.scatter_nd`, this accepts an axis that may be empty.
    return tf.math.unsorted_segment_sum(x, rows, count)


def gather_rows(nest: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda x: tf.gather(x, rows), nest)


def any_rows(nest: Any) -> Any:
    """Loop shape invariants that let the number of rows change."""
    return tf.nest.map_structure(lambda x: tf.TensorShape([None, *x.shape[1:]]), nest)
