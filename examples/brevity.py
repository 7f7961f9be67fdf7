"""Yan et al.'s captioner with another attention, and a reward for short captions.

python tools/train.py examples/brevity.yaml
"""

from typing import Any

import keras
import tensorflow as tf

import hierattn


class DotProductAttention(hierattn.layers.Attention):
    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key, self.query = keras.layers.Dense(units), keras.layers.Dense(units)

    def keys(self, features: tf.Tensor) -> tf.Tensor:
        return self.key(features)

    def scores(self, keys: tf.Tensor, query: tf.Tensor) -> tf.Tensor:
        return tf.matmul(self.query(query), keys, transpose_b=True) / self.key.units**0.5


class DotProductCaptioner(hierattn.models.HierarchicalCaptioner):
    def __init__(self, attention_units: int = 32, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.local_branch.attention = DotProductAttention(attention_units)


class Brevity(hierattn.Reward):
    def __init__(self, cost: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cost = cost

    def score(self, memory: Any, tokens: tf.Tensor) -> tf.Tensor:
        return -self.cost * tf.math.count_nonzero(tokens, -1, dtype=tf.float32)
