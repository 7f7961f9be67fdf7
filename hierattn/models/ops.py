"""Small tensor operations that models, decoders and objectives share."""

import tensorflow as tf

from hierattn.data.text.tokens import NULL


def sizes(x: tf.Tensor) -> list[int | tf.Tensor]:
    """The shape, as plain numbers where it is known while tracing."""
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def take(table: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """`tf.gather` with a dense gradient, which loops and fused optimisers need."""

    @tf.custom_gradient
    def gather(values: tf.Tensor):  # type: ignore[no-untyped-def]
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            return tf.ensure_shape(tf.math.unsorted_segment_sum(upstream, index, sizes(values)[0]), values.shape)

        return tf.gather(values, index), gradient

    return gather(tf.convert_to_tensor(table))


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """`-log softmax(logits)[target]` for ids `[N]` and logits `[N, V]`.

    It equals `tf.nn.sparse_softmax_cross_entropy_with_logits`, whose kernel takes four times as long on a processor.
    """
    at = tf.stack([tf.range(tf.size(targets)), tf.cast(targets, tf.int32)], 1)

    @tf.custom_gradient
    def errors(logits: tf.Tensor):  # type: ignore[no-untyped-def]
        probabilities = tf.nn.softmax(logits)
        # The target's probability may round to zero, but the likeliest word's cannot.
        log_normalizer = tf.reduce_max(logits, 1) - tf.math.log(tf.reduce_max(probabilities, 1))

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_sub(probabilities * upstream[:, None], at, upstream)

        return log_normalizer - tf.gather_nd(logits, at), gradient

    return errors(logits)


def caption_lengths(tokens: tf.Tensor) -> tf.Tensor:
    """The number of tokens in each caption, END included."""
    return tf.reduce_sum(tf.cast(tf.not_equal(tokens, NULL), tf.int32), -1)


def is_first_of_its_kind(tokens: tf.Tensor) -> tf.Tensor:
    """`[rows, T]`: true where no earlier token of the row is the same."""
    first = tf.argmax(tf.equal(tokens[:, :, None], tokens[:, None]), 2, tf.int32)
    return tf.equal(first, tf.range(tf.shape(tokens)[1]))


def fold(seed: tf.Tensor, salt: int | tf.Tensor) -> tf.Tensor:
    """An independent stateless seed for each salt."""
    key = tf.stack([seed[0], seed[1] + tf.cast(salt, tf.int64) * 0x9E3779B97F4A7])
    return tf.random.stateless_uniform([2], key, minval=None, maxval=None, dtype=tf.int64)


def dropout(x: tf.Tensor, rate: float, seed: tf.Tensor | None, salt: int) -> tf.Tensor:
    """Applies dropout, or returns `x` as it is if there is no seed."""
    if seed is None or not rate:
        return x
    keep = tf.random.stateless_uniform(tf.shape(x), fold(seed, salt)) >= rate
    return x * (tf.cast(keep, x.dtype) / (1 - rate))
