"""Discriminators: Yan et al.'s figs. 2 and 3, and Dognin et al.'s Joint-Emb and co-attention (fig. 2)."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from hierattn import layers
from hierattn.layers.core import Layer
from hierattn.models.base import Discriminator, Scores, Tensors
from hierattn.models.discriminators.fused import FusedCoAttention, FusedCoherence, FusedSentence


class LSTMDiscriminator(Discriminator):
    """Reads the caption with an LSTM."""

    def __init__(self, units: int = 512, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.embedding = layers.WordEmbedding(self.words, units)
        self.lstm = layers.LSTMCell(units, name="lstm")

    def read(self, words: tf.Tensor) -> tf.Tensor:
        """The hidden state after each word, `[B, S, T, U]`."""
        embedded = tf.transpose(self.embedding(words), [2, 0, 1, 3])
        zeros = tf.zeros_like(embedded[0])
        hidden, _ = tf.scan(lambda state, x: tuple(self.lstm({"word": x}, *state)), embedded, (zeros, zeros))
        return tf.transpose(hidden, [1, 2, 0, 3])

    def read_to_end(self, words: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """The hidden state after the last word, `[B, S, U]`."""
        is_last = mask - tf.pad(mask[..., 1:], [[0, 0], [0, 0], [0, 1]])
        return tf.reduce_sum(self.read(words) * is_last[..., None], 2)


class SentenceDiscriminator(LSTMDiscriminator):
    """Yan et al., fig. 2: a two-way softmax on the caption alone."""

    fused_class = FusedSentence

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = layers.Affine(2, name="output")

    def score(self, memory: Tensors, words: tf.Tensor, mask: tf.Tensor, training: bool = False) -> Scores:
        caption = self.read_to_end(words, mask)
        fake, real = tf.unstack(self.classes(caption), 2, axis=-1)
        return Scores(real - fake, (caption,))


class Center(Layer):
    """Subtracts the training images' mean, and scales what is left to a mean square of 1."""

    def build(self, input_shape: Any) -> None:
        self.mean = self.add_weight(name="mean", shape=(input_shape[-1],), initializer="zeros", trainable=False)
        self.scale = self.add_weight(name="scale", shape=(1,), initializer="ones", trainable=False)

    def adapt(self, rows: tf.Tensor) -> None:
        mean, variance = tf.nn.moments(rows, 0)
        self.mean.assign(mean)
        self.scale.assign(tf.math.rsqrt(tf.reduce_mean(variance, keepdims=True) + 1e-12))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return (x - self.mean) * self.scale


class CoherenceDiscriminator(LSTMDiscriminator):
    """Yan et al., fig. 3, and Dognin et al.'s Joint-Emb: `sigmoid(V_i . V_w)`, where `V_i` projects the mean region."""

    fused_class = FusedCoherence
    branches: tuple[str, ...] = ("global",)

    def __init__(self, center: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Neither paper centres. Most of a mean region is the same for all images, and hides what tells them apart.
        self.centers = [Center(name=f"{name}_center") for name in self.branches if center]
        self.projection = layers.Affine(self.units, name="image")

    def means(self, regions: Tensors) -> list[tf.Tensor]:
        return [layers.region_mean(regions[name], layers.region_mask(regions[name])) for name in self.branches]

    def adapt(self, batches: Iterable[Tensors]) -> None:
        if not self.centers:
            return
        for center, means in zip(self.centers, zip(*map(self.means, batches), strict=True), strict=True):
            center.adapt(tf.concat(means, 0))

    def pooled(self, regions: Tensors) -> tf.Tensor:
        means = self.means(regions)
        return tf.concat([center(x) for center, x in zip(self.centers, means, strict=False)] or means, 1)

    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        return {"image": self.projection(self.pooled(regions))}

    def score(self, memory: Tensors, words: tf.Tensor, mask: tf.Tensor, training: bool = False) -> Scores:
        caption = self.read_to_end(words, mask)
        image = memory["image"][:, None] + tf.zeros_like(caption)  # [B, S, U]
        return Scores(tf.reduce_sum(image * caption, -1), (image, caption))


class GlobalLocalCoherenceDiscriminator(CoherenceDiscriminator):
    fused_class = FusedCoherence
    branches = ("global", "local")


class CoAttention(Layer):
    """Regions `V` and words `S` weigh each other through their affinity `Y = tanh(V Q S^T)`."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.q, self.w1, self.w2, self.w3, self.w4 = (
            layers.Affine(units, name, None) for name in ("q", "w1", "w2", "w3", "w4")
        )
        self.w_a, self.w_b = layers.Affine(1, "w_a", None), layers.Affine(1, "w_b", None)

    def call(self, v: tf.Tensor, s: tf.Tensor, regions: tf.Tensor, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """From `[B, R, U]`, `[B, S, T, U]` and their masks to the weights `[B, S, R]` and `[B, S, T]`."""
        y = tf.tanh(tf.einsum("bru,bstu->bsrt", self.q(v), s)) * regions[:, None, :, None] * words[:, :, None]
        seen_regions = tf.tanh(self.w1(v)[:, None] + tf.einsum("bsrt,bstu->bsru", y, self.w2(s)))
        seen_words = tf.tanh(self.w3(s) + tf.einsum("bsrt,bru->bstu", y, self.w4(v)))
        alpha = layers.masked_softmax(self.w_a(seen_regions)[..., 0], regions[:, None])
        return alpha, layers.masked_softmax(self.w_b(seen_words)[..., 0], words)


class JointEmbedding(Layer):
    """Takes the pooled image and the pooled caption into one space."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.image, self.caption = layers.Affine(units, "u_image", None), layers.Affine(units, "u_caption", None)

    def call(self, image: tf.Tensor, caption: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.image(image), self.caption(caption)


class CoAttentionDiscriminator(LSTMDiscriminator):
    """Dognin et al., fig. 2: each side is pooled with weights that depend on the other."""

    fused_class = FusedCoAttention
    branches = ("global",)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.projection = layers.Affine(self.units, name="image")
        self.attention = CoAttention(self.units, name="attention")
        self.joint = JointEmbedding(self.units, name="output")

    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        return {"values": self.projection(regions["global"]), "mask": layers.region_mask(regions["global"])}

    def score(self, memory: Tensors, words: tf.Tensor, mask: tf.Tensor, training: bool = False) -> Scores:
        v, s = memory["values"], self.read(words)
        alpha, beta = self.attention(v, s, memory["mask"], mask)
        image, caption = self.joint(tf.matmul(alpha, v), tf.einsum("bst,bstu->bsu", beta, s))  # [B, S, U]
        return Scores(tf.reduce_sum(image * caption, -1), (image, caption), {"regions": alpha, "words": beta})
