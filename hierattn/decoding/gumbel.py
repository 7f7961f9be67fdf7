"""Differentiable captions by the Gumbel trick (Dognin et al., section 2)."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from hierattn.data.text.tokens import END, START
from hierattn.models.base import Memory, State
from hierattn.models.flat import FlatCaptioner
from hierattn.models.ops import fold
from hierattn.models.rows import Grid, any_rows


def relax(logits: tf.Tensor, seed: tf.Tensor, temperature: float, straight_through: bool) -> tf.Tensor:
    """A soft sample; or its one-hot going forward, with the soft sample's gradient going back."""
    uniform = tf.random.stateless_uniform(tf.shape(logits), seed, minval=1e-20)
    soft = tf.nn.softmax((logits - tf.math.log(-tf.math.log(uniform))) / temperature)
    if not straight_through:
        return soft
    return tf.one_hot(tf.argmax(soft, 1), logits.shape[1]) + (soft - tf.stop_gradient(soft))


def gumbel_captions(
    model: FlatCaptioner,
    memory: Memory,
    rows: Grid,
    seed: tf.Tensor,
    limit: int,
    temperature: float,
    straight_through: bool,
    watch: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Words `[rows, steps, V]` and lengths. A caption ends where END first has the largest share.

    Each step's logits pass through `watch`.
    """
    count = rows.images * rows.sequences

    def body(
        step: tf.Tensor, words: tf.Tensor, state: State, lengths: tf.Tensor, outputs: tf.TensorArray
    ) -> tuple[Any, ...]:
        logits, state, _ = model.step(memory, state, words, rows)
        words = relax(watch(logits) + model.banned, fold(seed, step), temperature, straight_through)
        words = tf.where(step + 1 < limit, words, tf.one_hot([END], model.words))
        ends = tf.equal(lengths, 0) & tf.equal(tf.argmax(words, 1), END)
        return step + 1, words, state, tf.where(ends, step + 1, lengths), outputs.write(step, words)

    carried = (
        tf.one_hot(tf.fill([count], START), model.words),
        model.initial_state(memory, rows),
        tf.zeros([count], tf.int32),
    )
    outputs = tf.TensorArray(tf.float32, limit, element_shape=[None, model.words], infer_shape=False)
    steps, _, _, lengths, outputs = tf.while_loop(
        lambda step, words, state, lengths, _: tf.reduce_any(tf.equal(lengths, 0)),
        body,
        (0, *carried, outputs),
        shape_invariants=(tf.TensorShape([]), *any_rows(carried), tf.TensorShape(None)),
    )
    return tf.transpose(tf.ensure_shape(outputs.stack(), [None, None, model.words])[:steps], [1, 0, 2]), lengths
