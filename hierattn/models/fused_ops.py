"""The operations that the fused models share, and the options with which they are traced."""

import contextlib
import dataclasses
from collections.abc import Iterator

import tensorflow as tf

from hierattn.models.ops import sizes, take
from hierattn.models.precision import FLOAT32, Precision
from hierattn.system.runtime import has_gpu


@dataclasses.dataclass
class TracingOptions:
    precision: Precision = FLOAT32
    xla: bool = False


OPTIONS = TracingOptions()


@contextlib.contextmanager
def tracing_options(precision: Precision = FLOAT32, xla: bool = False) -> Iterator[None]:
    """Sets how the graphs that are traced inside will compute. Weights and states stay float32."""
    before = OPTIONS.precision, OPTIONS.xla
    OPTIONS.precision, OPTIONS.xla = precision, xla
    try:
        yield
    finally:
        OPTIONS.precision, OPTIONS.xla = before


def matmul(a: tf.Tensor, b: tf.Tensor, **transposes: bool) -> tf.Tensor:
    return OPTIONS.precision.matmul(a, b, **transposes)


class LoopKernel:
    """A matrix that a time loop multiplies by a few rows at each step.

    Rows that lie a large power of two apart compete for the same few lines of a CPU's cache. Sixteen
    spare columns, added once before the loop, make such products about 1.6 times as fast.
    """

    def __init__(self, kernel: tf.Tensor) -> None:
        height, self.width = kernel.shape
        crowded = height >= 512 and self.width >= 1024 and self.width % 256 == 0 and not has_gpu()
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
    i, g, f, o = tf.split(gates, 4, 1)
    cell = cell * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.tanh(g)
    return tf.sigmoid(o) * tf.tanh(cell), cell
