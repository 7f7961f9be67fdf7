"""Attention over an image's regions."""

from typing import Any

import tensorflow as tf

from hierattn.layers.core import Affine, Layer
from hierattn.layers.masking import masked_softmax


class Attention(Layer):
    """A new kind of attention implements `scores`, and `keys` for whatever can be done once for an image."""

    def keys(self, features: tf.Tensor) -> tf.Tensor:
        """From the regions `[B, R, D]` to `[B, R, ...]`."""
        return features

    def scores(self, keys: tf.Tensor, query: tf.Tensor) -> tf.Tensor:
        """From the keys and the hidden states `[B, S, U]` to `[B, S, R]`."""
        raise NotImplementedError

    def call(self, keys: tf.Tensor, query: tf.Tensor, regions: tf.Tensor) -> tf.Tensor:
        """The weights `[B, S, R]`. `regions` is the mask `[B, R]`."""
        return masked_softmax(self.scores(keys, query), regions[:, None])


class ReluAttention(Attention):
    """`e_i = w_att . relu(a_i W_f + h W_a + b_a)`: Yan et al.'s eq. 2b, as their code has it."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key = Affine(units, "w_f", None)
        self.query = Affine(units, "w_a", "b_a")
        self.score = Affine(1, "w_att", None)

    def keys(self, features: tf.Tensor) -> tf.Tensor:
        return self.key(features)

    def scores(self, keys: tf.Tensor, query: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.relu(keys[:, None] + self.query(query)[:, :, None])  # [B, S, R, units]
        return self.score(hidden)[..., 0]


class TanhAttention(Attention):
    """`e_i = w_att . tanh(a_i W + b + h W_query)`."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key = Affine(units, name="key")
        self.query = Affine(units, "w_query", None)
        self.score = Affine(1, "w_att", None)

    def keys(self, features: tf.Tensor) -> tf.Tensor:
        return self.key(features)

    def scores(self, keys: tf.Tensor, query: tf.Tensor) -> tf.Tensor:
        hidden = tf.tanh(keys[:, None] + self.query(query)[:, :, None])  # [B, S, R, units]
        return self.score(hidden)[..., 0]


class SentinelAttention(TanhAttention):
    """Lu et al.: the sentinel is one more thing to attend to, for words that the image does not decide."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.sentinel_key = Affine(units, name="sentinel")

    def call(  # type: ignore[override]
        self, keys: tf.Tensor, query: tf.Tensor, regions: tf.Tensor, sentinel: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The weights among the regions alone `[B, S, R]`, and the sentinel's share of the whole `[B, S, 1]`."""
        scores = self.scores(keys, query)
        own = self.score(tf.tanh(self.sentinel_key(sentinel) + self.query(query)))
        everything = masked_softmax(
            tf.concat([scores, own], 2), tf.pad(regions, [[0, 0], [0, 1]], "CONSTANT", 1)[:, None]
        )
        return masked_softmax(scores, regions[:, None]), everything[..., -1:]
