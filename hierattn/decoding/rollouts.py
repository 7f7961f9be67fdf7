"""Monte Carlo roll-outs (Yan et al., eq. 8-9), started from the states that sampling left."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from hierattn.data.text.tokens import END, NULL, START
from hierattn.decoding.decode import Decoded, pad_steps
from hierattn.decoding.sampling import draw
from hierattn.models.base import Memory, State
from hierattn.models.flat import FlatCaptioner
from hierattn.models.ops import caption_lengths, fold
from hierattn.models.rows import Tiles, any_rows, gather_rows

#: Scores completions `[rows, limit]`, given their layout, the caption that each one continues and
#: how many of its tokens it keeps.
Scorer = Callable[[tf.Tensor, Tiles, tf.Tensor, tf.Tensor], tf.Tensor]


def rollout_values(
    model: FlatCaptioner,
    memory: Memory,
    sample: Decoded,
    image: tf.Tensor,
    score: Scorer,
    *,
    count: int,
    limit: int,
    chunk: int,
    seed: tf.Tensor,
) -> tf.Tensor:
    """`[captions, limit]`: after each word, the mean score of `count` completions. Zero from END on.

    At most `chunk` completions are alive at once, so memory does not grow with `count`.
    """
    tokens = pad_steps(sample.tokens, limit)
    caption, last = tf.unstack(
        tf.cast(tf.where(tf.range(limit) + 1 < caption_lengths(tokens)[:, None]), tf.int32), 2, 1
    )
    total = tf.size(caption) * count
    chunks = (total + chunk - 1) // chunk

    def one_chunk(index: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = (total + chunks - 1) // chunks
        prefix = tf.range(index * size, tf.minimum((index + 1) * size, total)) // count
        parent, kept = tf.gather(caption, prefix), tf.gather(last, prefix) + 1
        begun = tf.gather(tokens, parent) * tf.sequence_mask(kept, limit, tf.int32)
        rows = Tiles(tf.gather(image, parent), Tiles.size_for(count))
        if sample.logits is None:  # No states were kept, so each completion reads its prefix again.
            place = tf.zeros_like(kept)
            logits, state, _ = model.step(memory, model.initial_state(memory, rows), place + START, rows)
            logits = tf.nn.bias_add(logits, model.banned)
        else:  # The step after the prefix was computed when the caption was sampled.
            at, place = tf.stack([parent, kept], 1), kept
            logits, state = tf.nest.map_structure(lambda x: tf.gather_nd(x, at), (sample.logits, sample.states))
        finished = _complete(model, memory, begun, place, rows, logits, state, fold(seed, index))
        scores = score(finished, rows, parent, kept)
        return index + 1, sums + tf.math.unsorted_segment_sum(scores, parent * limit + kept - 1, tf.size(tokens))

    _, sums = tf.while_loop(
        lambda index, _: index < chunks,
        one_chunk,
        (0, tf.zeros([tf.size(tokens)])),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
        parallel_iterations=1,
    )
    return tf.reshape(sums / count, [-1, limit])


def _complete(
    model: FlatCaptioner,
    memory: Memory,
    tokens: tf.Tensor,
    first: tf.Tensor,
    rows: Tiles,
    logits: tf.Tensor,
    state: State,
    seed: tf.Tensor,
) -> tf.Tensor:
    """`logits` and `state` are those of each row's place `first`. Words that `tokens` already has stay."""
    limit = tokens.shape[1]

    def extend(step: tf.Tensor, tokens: tf.Tensor, live: tf.Tensor, logits: tf.Tensor, state: State) -> tuple[Any, ...]:
        place = tf.gather(first, live) + step
        words = tf.where(place + 1 < limit, draw(logits, fold(seed, step)), END)
        at = tf.stack([live, place], 1)
        given = tf.gather_nd(tokens, at)
        words = tf.where(tf.equal(given, NULL), words, given)
        tokens = tf.tensor_scatter_nd_update(tokens, at, words)
        return step + 1, tokens, *gather_rows((live, words, state), tf.where(tf.not_equal(words, END))[:, 0])

    def body(step: tf.Tensor, tokens: tf.Tensor, live: tf.Tensor, words: tf.Tensor, state: State) -> tuple[Any, ...]:
        logits, state, _ = model.step(memory, state, words, rows.select(live))
        return extend(step, tokens, live, tf.nn.bias_add(logits, model.banned), state)

    step, *carried = extend(tf.constant(0), tokens, tf.range(tf.size(first)), logits, state)
    return tf.while_loop(
        lambda step, tokens, live, *_: tf.size(live) > 0,
        body,
        (step, *carried),
        shape_invariants=(tf.TensorShape([]), *any_rows(carried)),
    )[1]
