"""The base of every trainable model: weights under names that we choose."""

import zlib
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Tensors = dict[str, tf.Tensor]


def plain_variable(weight: Any) -> tf.Variable:
    """Keras 3 wraps its variables."""
    return weight if isinstance(weight, tf.Variable) else weight.value


class Network(keras.Model):
    """A weight's first value depends on the seed and its name alone, on any version of Keras."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.weight_seed = seed
        self.named: dict[str, tf.Variable] = {}

    def uniform(self, name: str, shape: tuple[int, ...], limit: float) -> tf.Variable:
        random = np.random.default_rng([self.weight_seed, zlib.crc32(name.encode())])
        value = (random.random(shape, np.float32) * 2 - 1) * np.float32(limit)
        weight = self.add_weight(
            name=name.replace("/", "."), shape=shape, initializer=lambda *_, **__: tf.constant(value)
        )
        self.named[name] = plain_variable(weight)
        return self.named[name]

    def matrix(self, name: str, inputs: int, outputs: int, fan_in: int | None = None) -> tf.Variable:
        """Glorot-uniform. A block of a larger kernel passes that kernel's height as `fan_in`."""
        return self.uniform(name, (inputs, outputs), (6 / ((fan_in or inputs) + outputs)) ** 0.5)

    def bias(self, name: str, width: int) -> tf.Variable:
        return self.uniform(name, (width,), 0.0)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self.named.items()}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, variable in self.named.items():
            variable.assign(arrays[name])
