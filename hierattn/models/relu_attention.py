"""The attention scores `relu(p_i + q) . w` of Yan et al., and their gradient.

`relu(p + q) = max(p, -q) + q`, and the softmax ignores `q . w`, which is the same for every region.
So these take the negated query as a threshold, and save a pass over `[B, S, R, D]`.

The XLA forms never store that tensor. XLA vectorises elementwise loops but not fused reductions,
so they spell out their sums term by term.
"""

import tensorflow as tf

from hierattn.models.ops import ARITHMETIC, sizes


def scores(keys: tf.Tensor, threshold: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    """`[B, R, D]`, `[B, S, D]` and `[D, 1]` to `[B, S, R]`."""
    if ARITHMETIC.xla:
        return _fused_scores(keys, threshold, tf.convert_to_tensor(w))
    images, regions, width = sizes(keys)
    clipped = tf.maximum(keys[:, None], threshold[:, :, None])
    return tf.reshape(tf.matmul(tf.reshape(clipped, [-1, width]), w), [images, sizes(threshold)[1], regions])


def routed(keys: tf.Tensor, threshold: tf.Tensor, upstream: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Sums the scores' gradient `[B, S, R]` wherever the relu is open, not yet scaled by `w`.

    Returns the sum over regions `[B, S, D]`, and `total` plus the sum over rows `[B, R, D]`.
    """
    if ARITHMETIC.xla and keys.shape[1] and threshold.shape[1]:
        return _fused_routed(keys, threshold, upstream, total)
    passed = tf.cast(keys[:, None] > threshold[:, :, None], tf.float32) * upstream[..., None]
    return tf.reduce_sum(passed, 2), total + tf.reduce_sum(passed, 1)


@tf.function(jit_compile=True, autograph=False)
def _fused_scores(keys: tf.Tensor, threshold: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    width = keys.shape[2]
    lane = width // next(n for n in (32, 16, 8, 4, 2, 1) if width % n == 0 and (width >= 16 * n or n == 1))
    parts = [slice(start, start + lane) for start in range(0, width, lane)]
    partial = sum(tf.maximum(keys[:, None, :, p], threshold[:, :, None, p]) * w[p, 0] for p in parts)
    return tf.reshape(tf.matmul(tf.reshape(partial, [-1, lane]), tf.ones([lane, 1])), sizes(partial)[:3])


@tf.function(jit_compile=True, autograph=False)
def _fused_routed(
    keys: tf.Tensor, threshold: tf.Tensor, upstream: tf.Tensor, total: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    regions, slots = range(keys.shape[1]), range(threshold.shape[1])
    by_row = sum(tf.where(keys[:, r, None] > threshold, upstream[:, :, r, None], 0.0) for r in regions)
    by_region = sum(tf.where(keys > threshold[:, s, None], upstream[:, s, :, None], 0.0) for s in slots)
    return by_row, total + by_region
