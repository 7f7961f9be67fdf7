"""Sequences of different lengths, laid out so that no step computes on padding."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from hierattn.data.text.tokens import START
from hierattn.models.ops import caption_lengths, sizes, take
from hierattn.models.rows import Grid, any_rows


class Packing:
    """The N real tokens of `[rows, T]`, step after step, longest row first.

    Step `t` then works on the first `counts[t]` rows of `order`.
    """

    def __init__(self, lengths: tf.Tensor, steps: int | tf.Tensor) -> None:
        self.lengths, self.max_steps = lengths, steps
        self.order = tf.argsort(lengths, direction="DESCENDING", stable=True)
        self.steps = tf.maximum(tf.reduce_max(lengths), 1)
        live = tf.range(self.steps)[:, None] < tf.gather(lengths, self.order)  # [steps, rows]
        self.counts = tf.reduce_sum(tf.cast(live, tf.int32), 1)
        self.step, rank = tf.unstack(tf.cast(tf.where(live), tf.int32), 2, axis=1)
        self.row = tf.gather(self.order, rank)
        self.index = self.row * steps + self.step

    def pack(self, x: tf.Tensor) -> tf.Tensor:
        """`[rows, T, ...]` to `[N, ...]`."""
        return take(tf.reshape(x, [tf.size(self.lengths) * self.max_steps, *sizes(x)[2:]]), self.index)

    def unpack(self, x: tf.Tensor) -> tf.Tensor:
        """`[N, ...]` to `[rows, T, ...]`, with zeros for padding."""
        rows, rest = sizes(self.lengths)[0], sizes(x)[1:]
        return tf.reshape(
            tf.scatter_nd(self.index[:, None], x, [rows * self.max_steps, *rest]), [rows, self.max_steps, *rest]
        )

    def position(self, row: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """Where the given tokens lie among the N."""
        starts = tf.cumsum(self.counts, exclusive=True)
        return tf.gather(starts, step) + tf.gather(tf.math.invert_permutation(self.order), row)

    def by_step(self, depth: int | None) -> tf.TensorArray:
        return tf.TensorArray(
            tf.float32, self.steps, clear_after_read=False, infer_shape=False, element_shape=[None, depth]
        )

    def split(self, x: tf.Tensor) -> tf.TensorArray:
        return self.by_step(x.shape[1]).split(x, self.counts)

    def scan(
        self,
        advance: Callable[[Any, tf.Tensor, tf.Tensor], tuple[tf.Tensor, Any]],
        state: Any,
        inputs: tf.Tensor,
        depth: int,
    ) -> tf.Tensor:
        """Runs `output, state = advance(state, input, live rows)`, and returns the outputs `[N, depth]`."""
        pieces = self.split(inputs)
        state = tf.nest.map_structure(lambda x: take(x, self.order), state)

        def body(step: tf.Tensor, state: Any, outputs: tf.TensorArray) -> tuple[tf.Tensor, Any, tf.TensorArray]:
            count = self.counts[step]
            output, state = advance(
                tf.nest.map_structure(lambda x: x[:count], state), pieces.read(step), self.order[:count]
            )
            return step + 1, state, outputs.write(step, output)

        _, _, outputs = tf.while_loop(
            lambda step, *_: step < self.steps,
            body,
            (0, state, self.by_step(depth)),
            shape_invariants=(tf.TensorShape([]), any_rows(state), tf.TensorShape(None)),
        )
        return tf.ensure_shape(outputs.concat(), [None, depth])


def forcing_inputs(captions: tf.Tensor) -> tuple[tf.Tensor, Packing, Grid]:
    """Each step's previous word `[rows, T]`, the packing of the targets, and the rows' layout."""
    images, sequences, steps = sizes(captions)
    flat = tf.reshape(captions, [images * sequences, steps])
    previous = tf.pad(flat[:, :-1], [[0, 0], [1, 0]], constant_values=START)
    return previous, Packing(caption_lengths(flat), steps), Grid(images, sequences)
