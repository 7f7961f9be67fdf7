"""Choosing the next word from its logits."""

from collections.abc import Callable

import tensorflow as tf

from hierattn.data.text.tokens import END
from hierattn.layers.masking import NEVER
from hierattn.models.ops import fold

#: From the logits `[rows, V]`, the step and the rows' numbers, to ids `[rows]`.
Chooser = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]


def greedy(logits: tf.Tensor, step: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tf.argmax(logits, 1, tf.int32)


def replay(tokens: tf.Tensor) -> Chooser:
    """Follows given captions `[rows, T]`, to recover their attention."""
    return lambda logits, step, rows: tf.gather(tokens[:, step], rows)


def sampler(
    seed: tf.Tensor,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    limit: int | None = None,
) -> Chooser:
    """With a `limit`, the last token that fits is END, as it is in every training caption."""

    def choose(logits: tf.Tensor, step: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        words = draw(truncate(logits if temperature == 1 else logits / temperature, top_k, top_p), fold(seed, step))
        return words if limit is None else tf.where(step + 1 < limit, words, END)

    return choose


def truncate(logits: tf.Tensor, top_k: int | None, top_p: float | None) -> tf.Tensor:
    """Keeps the k likeliest words, and of those the fewest whose probability reaches p."""
    if top_k is None and top_p is None:
        return logits
    best = tf.math.top_k(logits, min(top_k or logits.shape[1], logits.shape[1])).values
    if top_p is not None:
        best = tf.where(tf.cumsum(tf.nn.softmax(best), 1, exclusive=True) < top_p, best, -NEVER)
    return tf.where(logits >= tf.reduce_min(best, 1, keepdims=True), logits, NEVER)


def draw(logits: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """One id for each row, with probability `softmax(logits)`.

    It draws a block of words and then a word in it. That keeps the long passes vectorised, where
    `tf.random.categorical` makes a scalar one in double precision.
    """
    words = logits.shape[1]
    block = min((n for n in range(1, words + 1) if words % n == 0), key=lambda n: n + words // n)
    probabilities = tf.nn.softmax(logits)
    if block + words // block > 8 * words**0.5:  # The vocabulary's size has no divisor that makes a good block.
        block = round(words**0.5)
        probabilities = tf.pad(probabilities, [[0, 0], [0, -words % block]])
    count = probabilities.shape[1] // block
    blocks = tf.reshape(probabilities, [-1, block])
    # The draw is never 0, so a word with no probability is never chosen.
    uniform = 1.0 - tf.random.stateless_uniform([2, tf.shape(logits)[0], 1], seed)

    def pick(weights: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        running = tf.cumsum(weights, 1)
        return tf.reduce_sum(tf.cast(running < share * running[:, -1:], tf.int32), 1)

    outer = pick(tf.reshape(tf.reduce_sum(blocks, 1), [-1, count]), uniform[0])
    return outer * block + pick(tf.gather(blocks, tf.range(tf.size(outer)) * count + outer), uniform[1])
