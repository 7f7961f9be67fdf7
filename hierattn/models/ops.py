"""Small tensor operations that the models share."""

import contextlib
import dataclasses
from collections.abc import Iterator

import tensorflow as tf

#: Added to a score to give it no probability.
NEVER = -1e30


@dataclasses.dataclass
class Arithmetic:
    bfloat16: bool = False
    xla: bool = False


ARITHMETIC = Arithmetic()


@contextlib.contextmanager
def arithmetic(bfloat16: bool = False, xla: bool = False) -> Iterator[None]:
    """Sets how the graphs traced inside compute. Weights and states stay float32."""
    before = dataclasses.astuple(ARITHMETIC)
    ARITHMETIC.bfloat16, ARITHMETIC.xla = bfloat16, xla
    try:
        yield
    finally:
        ARITHMETIC.bfloat16, ARITHMETIC.xla = before


def matmul(a: tf.Tensor, b: tf.Tensor, **transposes: bool) -> tf.Tensor:
    if ARITHMETIC.bfloat16:
        return tf.cast(tf.matmul(tf.cast(a, tf.bfloat16), tf.cast(b, tf.bfloat16), **transposes), tf.float32)
    return tf.matmul(a, b, **transposes)


class LoopKernel:
    """A matrix that a time loop multiplies by a few rows at each step.

    Rows that lie a large power of two apart compete for the same few lines of a CPU's cache. Sixteen
    spare columns, added once before the loop, make such products about 1.6 times as fast.
    """

    def __init__(self, kernel: tf.Tensor) -> None:
        height, self.width = kernel.shape
        crowded = height >= 512 and self.width >= 1024 and self.width % 256 == 0
        self.kernel = tf.pad(kernel, [[0, 0], [0, 16]]) if crowded else kernel

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        product = matmul(x, self.kernel)
        return product if self.kernel.shape[1] == self.width else product[:, : self.width]


def dense(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None = None) -> tf.Tensor:
    """`x W + b` over the last axis, as one flat product."""
    y = matmul(x if x.shape.rank == 2 else tf.reshape(x, [-1, kernel.shape[0]]), kernel)
    if bias is not None:
        y = tf.nn.bias_add(y, bias)
    return y if x.shape.rank == 2 else tf.reshape(y, [*sizes(x)[:-1], kernel.shape[1]])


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


def project_words(words: tf.Tensor, embedding: tf.Tensor, *layers: tuple[tf.Tensor, tf.Tensor]) -> list[tf.Tensor]:
    """`x W + b` for each layer, where `x` embeds ids `[N]` or soft one-hots `[N, V]`.

    Captions repeat words, so each distinct id is multiplied once.
    """
    if words.dtype.is_floating:
        embedded = matmul(words, embedding)
        return [dense(embedded, *layer) for layer in layers]
    distinct, place = tf.unique(words)
    embedded = take(embedding, distinct)
    return [take(dense(embedded, *layer), place) for layer in layers]


def lstm_cell(gates: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """TensorFlow 1's BasicLSTMCell, from its `[rows, 4U]` pre-activations to the new `h` and `c`."""
    admit, candidate, forget, emit = tf.split(gates, 4, 1)
    cell = cell * tf.sigmoid(forget + 1.0) + tf.sigmoid(admit) * tf.tanh(candidate)
    return tf.sigmoid(emit) * tf.tanh(cell), cell


def region_mask(features: tf.Tensor) -> tf.Tensor:
    """`[B, R]`: 0 for an all-zero region, which is padding."""
    return tf.cast(tf.reduce_max(tf.abs(features), 2) > 0, tf.float32)


def standardized(x: tf.Tensor, epsilon: float = 1e-6) -> tf.Tensor:
    """Mean 0 and variance 1 along the last axis. Padding stays zero."""
    x -= tf.reduce_mean(x, -1, keepdims=True)
    return x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + epsilon)


def mean_weights(mask: tf.Tensor) -> tf.Tensor:
    return mask / tf.maximum(tf.reduce_sum(mask, 1, keepdims=True), 1.0)


def region_mean(features: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    return tf.matmul(mean_weights(mask)[:, None], features)[:, 0]


def masked_softmax(scores: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Over the last axis. All zero where everything is masked."""
    return tf.nn.softmax(scores + (1.0 - mask) * NEVER) * mask


def fold(seed: tf.Tensor, salt: int | tf.Tensor) -> tf.Tensor:
    """An independent stateless seed for each salt."""
    key = tf.stack([seed[0], seed[1] + tf.cast(salt, tf.int64) * 0x9E3779B97F4A7])
    return tf.random.stateless_uniform([2], key, minval=None, maxval=None, dtype=tf.int64)


def dropout(x: tf.Tensor, rate: float, seed: tf.Tensor | None, salt: int) -> tf.Tensor:
    """Off where there is no seed."""
    if seed is None or not rate:
        return x
    keep = tf.random.stateless_uniform(tf.shape(x), fold(seed, salt)) >= rate
    return x * (tf.cast(keep, x.dtype) / (1 - rate))
