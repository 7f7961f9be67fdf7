"""Batched beam search."""

from typing import Any

import tensorflow as tf

from hierattn.data.text.tokens import END, START
from hierattn.layers.masking import NEVER
from hierattn.models.base import Memory, State
from hierattn.models.flat import FlatCaptioner
from hierattn.models.rows import Grid, any_rows, gather_rows


def beam_search(
    model: FlatCaptioner,
    memory: Memory,
    images: int | tf.Tensor,
    beam_size: int,
    max_steps: int,
    length_penalty: float = 1.0,
    count: int = 1,
) -> tf.Tensor:
    """Tokens `[images * count, max_steps]` of the captions with the best `log p / length ** length_penalty`.

    Each step keeps the `beam_size` likeliest extensions, and those that end leave the beam. Length counts
    END. If no caption of an image ever ends, its likeliest unfinished one is returned. If fewer than `count`
    do, the best is repeated.
    """
    rows, offsets = Grid(images, beam_size), tf.range(images)[:, None] * beam_size

    def body(
        step: tf.Tensor,
        state: State,
        words: tf.Tensor,
        tokens: tf.Tensor,
        scores: tf.Tensor,
        best: tf.Tensor,
        best_score: tf.Tensor,
    ) -> tuple[Any, ...]:
        logits, state, _ = model.step(memory, state, words, rows)
        extended = tf.reshape(scores, [-1, 1]) + tf.nn.log_softmax(logits + model.banned)
        scores, chosen = tf.math.top_k(tf.reshape(extended, [images, beam_size * model.words]), beam_size)
        parents, words = tf.reshape(offsets + chosen // model.words, [-1]), tf.reshape(chosen % model.words, [-1])
        tokens = tf.gather(tokens, parents) + words[:, None] * tf.one_hot(step, max_steps, dtype=tf.int32)
        ended = tf.reshape(tf.equal(words, END), [images, beam_size])
        finals = tf.where(ended & (scores > NEVER / 2), scores / tf.cast(step + 1, tf.float32) ** length_penalty, NEVER)
        best_score, kept = tf.math.top_k(tf.concat([best_score, finals], 1), count)
        best = tf.gather(tf.concat([best, rows.group(tokens)], 1), kept, batch_dims=1)
        scores = tf.where(ended, NEVER, tf.maximum(scores, NEVER))
        return step + 1, gather_rows(state, parents), words, tokens, scores, best, best_score

    def can_improve(step: tf.Tensor, *carried: tf.Tensor) -> tf.Tensor:
        scores, best_score = tf.reduce_max(carried[-3], 1), carried[-1][:, -1]
        return (step < max_steps) & tf.reduce_any(
            (scores > NEVER / 2) & (scores / max_steps**length_penalty > best_score)
        )

    carried = (
        model.initial_state(memory, rows),
        tf.fill([images * beam_size], START),
        tf.zeros([images * beam_size, max_steps], tf.int32),
        tf.tile([[0.0] + [NEVER] * (beam_size - 1)], [images, 1]),
        tf.zeros([images, count, max_steps], tf.int32),
        tf.fill([images, count], NEVER),
    )
    *_, tokens, _, best, best_score = tf.while_loop(
        can_improve, body, (0, *carried), shape_invariants=(tf.TensorShape([]), *any_rows(carried))
    )
    found = (best_score > NEVER)[..., None]
    first = tf.where(found[:, :1], best[:, :1], rows.group(tokens)[:, :1])
    return tf.reshape(tf.where(found, best, first), [-1, max_steps])
