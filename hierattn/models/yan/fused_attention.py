"""The attention scores `relu(p_i + q) . w` of Yan et al., and their gradient.

`relu(p + q) = max(p, -q) + q`, and the softmax ignores `q . w`, which is the same for every region.
So these take the negated query, and save a pass over `[B, S, R, D]`.

The XLA kernels never store that tensor. XLA vectorises elementwise loops but not fused reductions,
so they spell out their sums term by term, and leave the last, short one to TensorFlow.
"""

import tensorflow as tf

from hierattn.models.fused_ops import OPTIONS
from hierattn.models.ops import sizes
from hierattn.models.rows import Tiles

#: Roll-outs have a varying number of tiles. Scoring this many slots at a time gives XLA one shape to compile.
SLOTS_AT_ONCE = 128


def scores(keys: tf.Tensor, negated_query: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    """`[B, R, D]`, `[B, S, D]` and `[D, 1]` to `[B, S, R]`."""
    (images, regions, depth), slots, w = sizes(keys), sizes(negated_query)[1], tf.convert_to_tensor(w)
    if keys.shape[0] is None and negated_query.shape[1] in Tiles.SIZES:
        tiles = SLOTS_AT_ONCE // slots
        members = tf.minimum(tf.range(0, images, tiles)[:, None] + tf.range(tiles), images - 1)
        flat = tf.map_fn(
            lambda group: scores(tf.gather(keys, group), tf.gather(negated_query, group), w),
            members,
            fn_output_signature=tf.float32,
        )
        return tf.reshape(flat, [-1, slots, regions])[:images]
    if OPTIONS.xla:
        flat = tf.reduce_sum(_partial_scores(keys, negated_query, w), 3)
    else:
        flat = tf.matmul(tf.reshape(tf.maximum(keys[:, None], negated_query[:, :, None]), [-1, depth]), w)
    return tf.reshape(flat, [images, slots, regions])


def backpropagate(
    keys: tf.Tensor, negated_query: tf.Tensor, upstream: tf.Tensor, total: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Sums the scores' gradient `[B, S, R]` wherever the relu is open, not yet scaled by `w`.

    Returns the sum over regions `[B, S, D]`, and `total` plus the sum over rows `[B, R, D]`.
    """
    if OPTIONS.xla and keys.shape[1] and negated_query.shape[1]:
        return _xla_backpropagate(keys, negated_query, upstream, total)
    passed = tf.cast(keys[:, None] > negated_query[:, :, None], tf.float32) * upstream[..., None]
    return tf.reduce_sum(passed, 2), total + tf.reduce_sum(passed, 1)


@tf.function(jit_compile=True, autograph=False)
def _partial_scores(keys: tf.Tensor, negated_query: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    depth = keys.shape[2]
    lane = depth // next(n for n in (16, 8, 4, 2, 1) if depth % n == 0 and (depth >= 16 * n or n == 1))
    parts = [slice(start, start + lane) for start in range(0, depth, lane)]
    return sum(tf.maximum(keys[:, None, :, p], negated_query[:, :, None, p]) * w[p, 0] for p in parts)


@tf.function(jit_compile=True, autograph=False)
def _xla_backpropagate(
    keys: tf.Tensor, negated_query: tf.Tensor, upstream: tf.Tensor, total: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    regions, slots = range(keys.shape[1]), range(negated_query.shape[1])
    by_row = sum(tf.where(keys[:, r, None] > negated_query, upstream[:, :, r, None], 0.0) for r in regions)
    by_region = sum(tf.where(keys > negated_query[:, s, None], upstream[:, s, :, None], 0.0) for s in slots)
    return by_row, total + by_region
