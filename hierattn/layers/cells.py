"""LSTM cells. Each takes its inputs by name, and keeps one block of its kernel for each."""

from typing import Any

import tensorflow as tf

from hierattn.layers.core import Affine, Layer, product

Pair = tuple[tf.Tensor, tf.Tensor]


class InitialState(Layer):
    """`h` and `c` from the mean region."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden, self.cell = Affine(units, "w_h", "b_h"), Affine(units, "w_c", "b_c")

    def call(self, mean: tf.Tensor) -> Pair:
        return tf.tanh(self.hidden(mean)), tf.tanh(self.cell(mean))


class LSTMCell(Layer):
    """Yan et al.'s eq. 1. As in TensorFlow 1's BasicLSTMCell, which they use, 1 is added to the forget gate."""

    gate_count = 4

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, input_shape: Any) -> None:
        heights = {name: shape[-1] for name, shape in input_shape.items()} | {"hidden": self.units}
        outputs, fan_in = self.gate_count * self.units, sum(heights.values())
        self.kernels = {name: self.matrix(f"w_{name}", heights[name], outputs, fan_in) for name in sorted(heights)}
        self.bias = self.uniform("b", (outputs,), 0.0)

    def gates(self, inputs: dict[str, tf.Tensor], hidden: tf.Tensor) -> list[tf.Tensor]:
        """`[x; ...; h] W + b`. An input that an image's sequences share may be `[B, 1, ...]`."""
        total = sum(product(x, self.kernels[name]) for name, x in {**inputs, "hidden": hidden}.items()) + self.bias
        return tf.split(total, self.gate_count, -1)

    def call(self, inputs: dict[str, tf.Tensor], hidden: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The new `h` and `c`."""
        i, g, f, o = self.gates(inputs, hidden)
        cell = tf.sigmoid(f + 1.0) * cell + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(cell), cell


class MaxoutLSTMCell(LSTMCell):
    """Rennie et al.: the candidate is the larger of two."""

    gate_count = 5

    def call(self, inputs: dict[str, tf.Tensor], hidden: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, ...]:
        i, g1, g2, f, o = self.gates(inputs, hidden)
        cell = tf.sigmoid(f + 1.0) * cell + tf.sigmoid(i) * tf.maximum(g1, g2)
        return tf.sigmoid(o) * tf.tanh(cell), cell


class SentinelLSTMCell(LSTMCell):
    """Lu et al.: a fifth gate reads the sentinel out of the cell."""

    gate_count = 5

    def call(self, inputs: dict[str, tf.Tensor], hidden: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The new `h` and `c`, and the sentinel."""
        i, g, f, o, s = self.gates(inputs, hidden)
        cell = tf.sigmoid(f + 1.0) * cell + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(cell), cell, tf.sigmoid(s) * tf.tanh(cell)
