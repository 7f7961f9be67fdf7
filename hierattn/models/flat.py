"""A model as decoders and objectives drive it: on flat rows, which they can drop, copy and reorder.

A row is one caption in progress, and `rows.py` says which image it belongs to. The classes here group the rows by
image and call the Keras model. Each family's `fused.py` subclasses them to compute the same equations faster.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from hierattn.data.text.tokens import NULL
from hierattn.layers.masking import NEVER
from hierattn.models.base import CaptionModel, Discriminator, Memory, Scores, State, Tensors
from hierattn.models.ops import caption_lengths, dropout, sizes, take
from hierattn.models.rows import Rows


class TeacherForced(NamedTuple):
    logits: tf.Tensor  # [N, V], for the N real tokens of the captions
    index: tf.Tensor  # type: ignore[assignment]  # [N]: each one's place in the flattened `[B, S, T]`
    penalty: tf.Tensor  # [rows]


def call_per_image(function: Callable[[Any, Any], Any], shared: Any, own: Any, rows: Rows) -> Any:
    """Calls `function` on nests of `[B, ...]` and `[B, S, ...]`, where `own` and the result are `[rows, ...]`."""
    count, results = len(tf.nest.flatten(shared)), []

    def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
        nests = tf.nest.pack_sequence_as(shared, tensors[:count]), tf.nest.pack_sequence_as(own, tensors[count:])
        results.append(function(*nests))
        return tf.nest.flatten(results[0])

    found = rows.per_image(flat, tf.nest.flatten(shared), tf.nest.flatten(own))
    return tf.nest.pack_sequence_as(results[0], found)


class FlatCaptioner:
    def __init__(self, model: CaptionModel) -> None:
        self.model, self.words, self.branches = model, model.words, tuple(model.branches)
        #: Added to the logits when decoding.
        self.banned = np.zeros(self.words, np.float32)
        self.banned[model.banned] = NEVER

    def encode(self, regions: Tensors, training: bool = False) -> Memory:
        return self.model.encode({name: regions[name] for name in self.branches}, training=training)

    def specialize(self, memory: Memory, steps: int) -> Memory:
        """Precomputes what saves time if each image's sequences take about `steps` steps in all. No result changes."""
        return memory

    def initial_state(self, memory: Memory, rows: Rows) -> State:
        def for_rows(x: tf.Tensor) -> tf.Tensor:
            x = take(x, rows.image)
            # An axis that starts empty will grow, so the graph must not count on its size.
            return x if all(x.shape[1:]) else tf.compat.v1.placeholder_with_default(x, [n or None for n in x.shape])

        return tf.nest.map_structure(for_rows, self.model.initial_state(memory))

    def step(self, memory: Memory, state: State, words: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        """From ids `[rows]` or soft one-hots `[rows, V]` to the next word's logits, the state and the attention."""
        return call_per_image(
            lambda memory, own: self.model.step(memory, own[0], own[1], training=False), memory, (state, words), rows
        )

    def teacher_force(
        self, memory: Memory, captions: tf.Tensor, seed: tf.Tensor | None = None, penalize: bool = False
    ) -> TeacherForced:
        """Logits for `captions` `[B, S, T]`: words, END, then NULL. A seed turns dropout on."""
        lengths, steps = caption_lengths(captions), tf.shape(captions)[2]
        penalized = penalize and type(self.model).penalty is not CaptionModel.penalty
        read = captions if penalized else captions[:, :, : tf.maximum(tf.reduce_max(lengths), 1)]
        logits, attention = self.model.teacher_force(memory, read, training=seed is not None)
        penalty = (self.model.penalty(memory, attention) if penalized else 0.0) * tf.cast(lengths > 0, tf.float32)
        real = tf.cast(tf.where(tf.reshape(tf.not_equal(read, NULL), [-1]))[:, 0], tf.int32)
        index = real // tf.shape(read)[2] * steps + real % tf.shape(read)[2]
        return TeacherForced(take(tf.reshape(logits, [-1, self.words]), real), index, tf.reshape(penalty, [-1]))


class FusedCaptioner(FlatCaptioner):
    """A faster implementation of one of our captioners.

    It reads the Keras model's weights, and calls few of its layers.
    """

    def dropout(self, x: tf.Tensor, rate: float, seed: tf.Tensor | None, salt: int) -> tf.Tensor:
        return dropout(x, rate, seed, salt)


class FlatDiscriminator:
    def __init__(self, model: Discriminator) -> None:
        self.model, self.branches = model, tuple(model.branches)

    def encode(self, regions: Tensors, training: bool = False) -> Memory:
        return self.model.encode({name: regions[name] for name in self.branches}, training=training)

    def score(
        self, memory: Memory, words: tf.Tensor, rows: Rows, lengths: tf.Tensor | None = None, training: bool = False
    ) -> Scores:
        """Scores ids `[rows, T]`, or soft one-hots `[rows, T, V]` that come with their lengths."""
        lengths = tf.maximum(caption_lengths(words) if lengths is None else lengths, 1)
        mask = tf.sequence_mask(lengths, sizes(words)[1], tf.float32)
        return call_per_image(
            lambda memory, own: self.model.score(memory, own[0], own[1], training=training), memory, (words, mask), rows
        )

    def completion_scorer(self, memory: Memory, sampled: tf.Tensor) -> Callable[..., Scores]:
        """It takes the arguments of a `rollouts.Scorer`, for captions that continue those in `sampled`."""
        return lambda tokens, rows, parent, kept: self.score(memory, tokens, rows)
