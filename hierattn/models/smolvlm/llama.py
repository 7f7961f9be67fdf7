"""Llama's decoder block, frozen, with low-rank adapters (Hu et al., 2021) as its only trainable weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from hierattn.layers.core import Layer
from hierattn.layers.masking import NEVER

Pair = tuple[tf.Tensor, tf.Tensor]


def rms_norm(scale: tf.Tensor, epsilon: float, x: tf.Tensor) -> tf.Tensor:
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + epsilon) * scale


def adapted(weights: Sequence[tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    """`x (W + 2 B A)^T` on `[N, inputs]`, from `W` alone or from `W`, `A` and `B`."""
    frozen = tf.matmul(x, weights[0], transpose_b=True)
    if len(weights) == 1:
        return frozen
    return frozen + tf.matmul(2 * tf.matmul(x, weights[1], transpose_b=True), weights[2], transpose_b=True)


class RMSNorm(Layer):
    def __init__(self, units: int, epsilon: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.epsilon, self.scale = epsilon, self.pretrained("scale", (units,))
        self.built = True

    @property
    def arguments(self) -> list[tf.Variable]:
        return [self.scale]

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return rms_norm(self.scale, self.epsilon, x)


class AdaptedDense(Layer):
    """`B` starts at zero, so an untrained adapter changes nothing."""

    def __init__(self, inputs: int, outputs: int, rank: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rank, self.kernel = rank, self.pretrained("kernel", (outputs, inputs))
        if rank:
            self.a, self.b = self.uniform("a", (rank, inputs), inputs**-0.5), self.uniform("b", (outputs, rank), 0.0)
        self.built = True

    @property
    def arguments(self) -> list[tf.Variable]:
        return [self.kernel, self.a, self.b] if self.rank else [self.kernel]

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return adapted(self.arguments, x)


def rotation(positions: tf.Tensor, head_units: int, base: float) -> Pair:
    """Rotary position embedding: the cosines, and the sines with their signs, `[T, 1, head_units]`."""
    rates = base ** (-tf.range(0, head_units, 2, dtype=tf.float32) / head_units)
    angles = tf.cast(positions, tf.float32)[:, None, None] * rates
    return tf.tile(tf.cos(angles), [1, 1, 2]), tf.concat([-tf.sin(angles), tf.sin(angles)], -1)


def decoder_block(
    x: tf.Tensor,
    context: dict[str, tf.Tensor],
    parts: Mapping[str, Callable[..., tf.Tensor]],
    heads: int,
    key_heads: int,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """From `[B * S * T, units]` to the same, the keys and values `past` with the new ones, and the attention.

    Its tokens attend to a prefix that an image's sequences share, and to their own sequence so far.
    K is the number of key heads, G that of the query heads for each, and H a head's width.

    The context has `prefix` `[B, P, 2K, H]` and `past` `[B, S, t, 2K, H]`, as keys and then values; the
    rotation's `cos` and `sin`; and `future` `[T, t + T]`. The attention to the prefix is `[B, S, T, P]`.
    """
    k, h = key_heads, x.shape[1] // heads
    prefix, past = context["prefix"], context["past"]
    leading = [tf.shape(past)[0], tf.shape(past)[1], tf.shape(context["future"])[0]]  # B, S, T
    projected = tf.reshape(parts["query_key_value"](parts["attention_norm"](x)), [*leading, heads + 2 * k, h])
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
    x += parts["mix"](tf.reshape(mixed, [-1, heads * h]))
    gate, up = tf.split(parts["gate_up"](parts["feed_forward_norm"](x)), 2, 1)
    return x + parts["down"](gate * tf.sigmoid(gate) * up), past, tf.reduce_mean(shared, [3, 4])


class DecoderBlock(Layer):
    """Grouped-query attention and a gated feed-forward network."""

    def __init__(
        self, units: int, hidden_units: int, heads: int, key_heads: int, epsilon: float, rank: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.heads, self.key_heads, self.head_units = units, heads, key_heads, units // heads
        self.epsilon = epsilon
        self.attention_norm = RMSNorm(units, epsilon)
        self.query_key_value = AdaptedDense(units, (heads + 2 * key_heads) * self.head_units, rank)
        self.mix = AdaptedDense(units, units, rank)
        self.feed_forward_norm = RMSNorm(units, epsilon)
        self.gate_up = AdaptedDense(units, 2 * hidden_units, rank)
        self.down = AdaptedDense(hidden_units, units, rank)
        self.built = True

    def parts(self) -> dict[str, Any]:
        names = ("attention_norm", "query_key_value", "mix", "feed_forward_norm", "gate_up", "down")
        return {name: getattr(self, name) for name in names}

    def call(self, x: tf.Tensor, context: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        return decoder_block(x, context, self.parts(), self.heads, self.key_heads)
