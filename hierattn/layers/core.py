"""The base of our layers, a dense layer and the word embedding."""

from typing import Any

import keras
import tensorflow as tf


def product(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`x W` over the last axis."""
    return tf.tensordot(x, tf.convert_to_tensor(kernel), 1)


class Layer(keras.layers.Layer):
    """Remembers how each weight starts, so that a model can draw its first values again from their names."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limits: dict[str, float | None] = {}  # None for a pretrained weight.

    def build(self, input_shape: Any) -> None:
        """Sublayers build themselves when they are first called."""

    def uniform(self, name: str, shape: tuple[int, ...], limit: float) -> tf.Variable:
        self.limits[name] = limit
        initializer = keras.initializers.RandomUniform(-limit, limit) if limit else "zeros"
        return self.add_weight(name=name, shape=shape, initializer=initializer)

    def pretrained(self, name: str, shape: tuple[int, ...], dtype: str = "float32") -> tf.Variable:
        """A frozen weight that comes from a published checkpoint, so that runs do not store it."""
        self.limits[name] = None
        return self.add_weight(name=name, shape=shape, dtype=dtype, initializer="zeros", trainable=False)

    def matrix(self, name: str, inputs: int, outputs: int, fan_in: int | None = None) -> tf.Variable:
        """Glorot-uniform. A block of a larger kernel passes that kernel's height as `fan_in`."""
        return self.uniform(name, (inputs, outputs), (6 / ((fan_in or inputs) + outputs)) ** 0.5)


class Affine(Layer):
    """`x W + b`, with the weights named as in an equation. `bias=None` leaves `b` out."""

    def __init__(self, units: int, kernel: str = "w", bias: str | None = "b", **kwargs: Any) -> None:
        super().__init__(**{"name": kernel, **kwargs})
        self.units, self.kernel_name, self.bias_name = units, kernel, bias

    def build(self, input_shape: Any) -> None:
        self.kernel = self.matrix(self.kernel_name, input_shape[-1], self.units)
        self.bias = self.uniform(self.bias_name, (self.units,), 0.0) if self.bias_name else None

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return product(x, self.kernel) if self.bias is None else product(x, self.kernel) + self.bias


class WordEmbedding(Layer):
    """Takes ids `[...]`, or the soft one-hots `[..., V]` of Gumbel training."""

    def __init__(self, words: int, units: int, limit: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{"name": "embedding", **kwargs})
        self.words, self.units, self.limit = words, units, limit

    def build(self, input_shape: Any) -> None:
        self.table = self.uniform("embedding", (self.words, self.units), self.limit)

    def call(self, words: tf.Tensor) -> tf.Tensor:
        table = tf.convert_to_tensor(self.table)
        return product(words, table) if words.dtype.is_floating else tf.gather(table, words)
