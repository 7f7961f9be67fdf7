"""Images have different numbers of regions. An all-zero region is padding."""

import tensorflow as tf

#: Added to a score to give it no probability.
NEVER = -1e30


def region_mask(features: tf.Tensor) -> tf.Tensor:
    """From `[B, R, D]` to `[B, R]`: 1 for a region, and 0 for padding."""
    return tf.cast(tf.reduce_max(tf.abs(features), 2) > 0, tf.float32)


def mean_weights(mask: tf.Tensor) -> tf.Tensor:
    return mask / tf.maximum(tf.reduce_sum(mask, 1, keepdims=True), 1.0)


def region_mean(features: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The mean `[B, D]` of the regions that are not padding."""
    return tf.matmul(mean_weights(mask)[:, None], features)[:, 0]


def masked_softmax(scores: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """A softmax over the last axis. The result is all zero where everything is masked."""
    return tf.nn.softmax(scores + (1.0 - mask) * NEVER) * mask


def standardized(x: tf.Tensor, epsilon: float = 1e-6) -> tf.Tensor:
    """Mean 0 and variance 1 along the last axis. Padding stays zero."""
    x -= tf.reduce_mean(x, -1, keepdims=True)
    return x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + epsilon)
