"""Word-by-word decoding that drops each row at its END."""

from typing import Any, NamedTuple

import tensorflow as tf

from hierattn.data.text.tokens import END, START
from hierattn.decoding.sampling import Chooser
from hierattn.models.base import Memory, State, Tensors
from hierattn.models.flat import FlatCaptioner
from hierattn.models.rows import Grid, any_rows, gather_rows, scatter_rows


class Decoded(NamedTuple):
    """Everything is `[rows, steps, ...]` up to the longest caption, and zero after a row's END."""

    tokens: tf.Tensor
    attention: Tensors
    #: With `keep_states`: the logits that each token was chosen from, and the state that gave them.
    logits: tf.Tensor | None = None
    states: State = None


def decode(
    model: FlatCaptioner,
    memory: Memory,
    rows: Grid,
    choose: Chooser,
    max_steps: int,
    keep_states: bool = False,
    scored: bool = False,
) -> Decoded:
    """With `scored`, each token's `log_probability` stands beside the attention."""
    count, start = rows.images * rows.sequences, model.initial_state(memory, rows)
    # A state that grows has another shape at each step, so its steps cannot be stacked.
    keep_states = keep_states and all(all(x.shape[1:]) for x in tf.nest.flatten(start))

    def advance(step: tf.Tensor, live: tf.Tensor, state: State, words: tf.Tensor) -> tuple[Any, ...]:
        logits, state, attention = model.step(memory, state, words, rows.select(live))
        logits = tf.nn.bias_add(logits, model.banned)
        words = choose(logits, step, live)
        if scored:
            attention = attention | {"log_probability": -tf.nn.sparse_softmax_cross_entropy_with_logits(words, logits)}
        found = (words, attention, (logits, state) if keep_states else ())
        record = [scatter_rows(x, live, count) for x in tf.nest.flatten(found)]
        going = tf.cast(tf.where(tf.not_equal(words, END))[:, 0], tf.int32)
        return found, record, gather_rows((live, state, words), going)

    # The first step stands outside the loop, which needs to know what the model records.
    first, record, carried = advance(tf.constant(0), tf.range(count), start, tf.fill([count], START))

    def body(step: tf.Tensor, carried: Any, arrays: list[tf.TensorArray]) -> tuple[Any, ...]:
        _, record, carried = advance(step, *carried)
        return step + 1, carried, [array.write(step, x) for array, x in zip(arrays, record, strict=True)]

    arrays = [tf.TensorArray(x.dtype, 0, dynamic_size=True, infer_shape=False).write(0, x) for x in record]
    _, _, arrays = tf.while_loop(
        lambda step, carried, _: (step < max_steps) & (tf.size(carried[0]) > 0),
        body,
        (1, carried, arrays),
        shape_invariants=(tf.TensorShape([]), any_rows(carried), [tf.TensorShape(None)] * len(arrays)),
    )
    stacked = [
        tf.ensure_shape(tf.transpose(array.stack(), [1, 0, *range(2, x.shape.rank + 1)]), [None, None, *x.shape[1:]])
        for array, x in zip(arrays, tf.nest.flatten(first), strict=True)
    ]
    tokens, attention, kept = tf.nest.pack_sequence_as(first, stacked)
    return Decoded(tokens, attention, *kept)


def pad_steps(x: tf.Tensor, steps: int) -> tf.Tensor:
    padded = tf.pad(x, [[0, 0], [0, steps - tf.shape(x)[1]]] + [[0, 0]] * (x.shape.rank - 2))
    return tf.ensure_shape(padded, [x.shape[0], steps, *x.shape[2:]])
