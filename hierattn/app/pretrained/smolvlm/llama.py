"""Llama's decoder block, frozen, with low-rank adapters (Hu et al., 2021) as its only trainable weights."""

from typing import Any

import tensorflow as tf

from hierattn.layers.core import Layer
from hierattn.layers.masking import NEVER
from hierattn.models.precision import Precision

Pair = tuple[tf.Tensor, tf.Tensor]


class RMSNorm(Layer):
    def __init__(self, units: int, epsilon: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.epsilon, self.scale = epsilon, self.pretrained("scale", (units,))
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), [-1], keepdims=True) + self.epsilon) * self.scale


class AdaptedDense(Layer):
    """`x (W + 2 B A)^T`, on `[N, inputs]`. `B` starts at zero, so an untrained adapter changes nothing."""

    def __init__(self, inputs: int, outputs: int, rank: int = 0, precision: str = "float32", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rank, self.precision = rank, Precision.named(precision)
        self.kernel = self.pretrained("kernel", (outputs, inputs), self.precision.dtype)
        if rank:
            self.a, self.b = self.uniform("a", (rank, inputs), inputs**-0.5), self.uniform("b", (outputs, rank), 0.0)
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        frozen = self.precision.matmul(x, tf.convert_to_tensor(self.kernel), transpose_b=True)
        if not self.rank:
            return frozen
        return frozen + tf.matmul(2 * tf.matmul(x, self.a, transpose_b=True), self.b, transpose_b=True)


def rotation(positions: tf.Tensor, head_units: int, base: float) -> Pair:
    """Rotary position embedding: the cosines, and the sines with their signs, `[T, 1, head_units]`."""
    rates = base ** (-tf.range(0, head_units, 2, dtype=tf.float32) / head_units)
    angles = tf.cast(positions, tf.float32)[:, None, None] * rates
    return tf.tile(tf.cos(angles), [1, 1, 2]), tf.concat([-tf.sin(angles), tf.sin(angles)], -1)


class DecoderBlock(Layer):
    """Grouped-query attention and a gated feed-forward network."""

    def __init__(
        self,
        units: int,
        hidden_units: int,
        heads: int,
        key_heads: int,
        epsilon: float,
        rank: int,
        precision: str,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.heads, self.key_heads, self.head_units = units, heads, key_heads, units // heads
        self.attention_norm = RMSNorm(units, epsilon)
        self.query_key_value = AdaptedDense(units, (heads + 2 * key_heads) * self.head_units, rank, precision)
        self.mix = AdaptedDense(units, units, rank, precision)
        self.feed_forward_norm = RMSNorm(units, epsilon)
        self.gate_up = AdaptedDense(units, 2 * hidden_units, rank, precision)
        self.down = AdaptedDense(hidden_units, units, rank, precision)
        self.built = True

    def call(self, x: tf.Tensor, context: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """From `[B * S * T, units]` to the same, the keys and values `past` with the new ones, and the attention.

        Its tokens attend to a prefix that an image's sequences share, and to their own sequence so far.
        K is the number of key heads, G that of the query heads for each, and H a head's width.

        The context has `prefix` `[B, P, 2K, H]` and `past` `[B, S, t, 2K, H]`, as keys and then values; the
        rotation's `cos` and `sin`; and `future` `[T, t + T]`. The attention to the prefix is `[B, S, T, P]`.
        """
        heads, k, h = self.heads, self.key_heads, self.head_units
        prefix, past = context["prefix"], context["past"]
        leading = [tf.shape(past)[0], tf.shape(past)[1], tf.shape(context["future"])[0]]  # B, S, T
        projected = tf.reshape(self.query_key_value(self.attention_norm(x)), [*leading, heads + 2 * k, h])
        rotated, value = tf.split(projected, [heads + k, k], 3)
        rotated = rotated * context["cos"] + tf.concat(tf.split(rotated, 2, 4)[::-1], 4) * context["sin"]
        query, key = tf.split(rotated, [heads, k], 3)
        past = tf.concat([past, tf.concat([key, value], 3)], 2)
        query = tf.reshape(query * h**-0.5, [*leading, k, heads // k, h])
        (prefix_keys, prefix_values), (keys, values) = tf.split(prefix, 2, 2), tf.split(past, 2, 3)
        scores = [
            tf.einsum("bstkgh,bpkh->bstkgp", query, prefix_keys),
            tf.einsum("bstkgh,bsukh->bstkgu", query, keys) + NEVER * context["future"][:, None, None],
        ]
        joined = tf.concat(scores, 5)
        flat = tf.nn.softmax(tf.reshape(joined, [-1, tf.shape(joined)[5]]))  # oneDNN's kernel takes at most five axes.
        shared, own = tf.split(tf.reshape(flat, tf.shape(joined)), [tf.shape(prefix)[1], -1], 5, num=2)
        mixed = tf.einsum("bstkgp,bpkh->bstkgh", shared, prefix_values)
        mixed += tf.einsum("bstkgu,bsukh->bstkgh", own, values)
        x += self.mix(tf.reshape(mixed, [-1, heads * h]))
        gate, up = tf.split(self.gate_up(self.feed_forward_norm(x)), 2, 1)
        return x + self.down(gate * tf.sigmoid(gate) * up), past, tf.reduce_mean(shared, [3, 4])
