"""A small transformer captioner, written as a user would: with Keras's layers, and no edit to hierattn.

    python tools/train.py examples/transformer.yaml

Shapes: B images, R regions, S sequences for each image, T words so far, U units, V words in the vocabulary.
"""

from typing import Any

import keras
import tensorflow as tf

import hierattn

Tensors = dict[str, tf.Tensor]


def positions(step: tf.Tensor, units: int) -> tf.Tensor:
    """Vaswani et al.'s sinusoids for one step, `[U]`."""
    angles = tf.cast(step, tf.float32) / 100.0 ** (tf.range(units // 2, dtype=tf.float32) / (units // 2))
    return tf.concat([tf.sin(angles), tf.cos(angles)], 0)


class Attention(keras.layers.Layer):
    """Multi-head attention whose keys and values are made apart from its queries, so that they can be kept."""

    def __init__(self, units: int, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.heads = units, heads
        self.query, self.key_value, self.mix = (keras.layers.Dense(n * units) for n in (1, 2, 1))

    def build(self, input_shape: Any) -> None:
        """The Dense layers build themselves."""

    def split(self, x: tf.Tensor) -> tf.Tensor:
        """`[..., U]` to `[..., head, U / heads]`."""
        return tf.stack(tf.split(x, self.heads, -1), -2)

    def call(self, x: tf.Tensor, kept: tf.Tensor, visible: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`x` is `[B, S, U]`. `kept` `[B, S, N, 2U]` and its mask `[B, S, N]` may have 1 for S."""
        query = self.split(self.query(x))[:, :, None]  # [B, S, 1, head, U / heads]
        key, value = map(self.split, tf.split(kept, 2, -1))  # [B, S, N, head, U / heads]
        scores = tf.reduce_sum(query * key, -1) * (self.units / self.heads) ** -0.5  # [B, S, N, head]
        weights = tf.nn.softmax(scores - 1e9 * (1 - visible[..., None]), 2)
        mixed = tf.concat(tf.unstack(tf.reduce_sum(weights[..., None] * value, 2), self.heads, -2), -1)
        return self.mix(mixed), tf.reduce_mean(weights, -1)


class Block(keras.layers.Layer):
    """One word's pass through self-attention, attention to the image and a feed-forward network."""

    def __init__(self, units: int, heads: int, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.to_words, self.to_image = Attention(units, heads), Attention(units, heads)
        self.up, self.down = keras.layers.Dense(2 * units, activation="relu"), keras.layers.Dense(units)
        self.norms = [keras.layers.LayerNormalization() for _ in range(3)]
        self.dropout = keras.layers.Dropout(dropout)

    def build(self, input_shape: Any) -> None:
        """The sublayers build themselves."""

    def call(
        self, x: tf.Tensor, past: tf.Tensor, image: tf.Tensor, regions: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        y = self.norms[0](x)
        past = tf.concat([past, self.to_words.key_value(y)[:, :, None]], 2)  # [B, S, T, 2U]
        y, _ = self.to_words(y, past, tf.ones_like(past[..., 0]))
        x += self.dropout(y, training=training)
        y, weights = self.to_image(self.norms[1](x), image[:, None], regions[:, None])
        x += self.dropout(y, training=training)
        x += self.dropout(self.down(self.up(self.norms[2](x))), training=training)
        return x, past, weights


class TransformerCaptioner(hierattn.CaptionModel):
    """Its arguments are its settings: an experiment gives them under `model`, and their types are checked."""

    branches = ("local",)  # It reads the objects, and no grid.

    def __init__(self, units: int = 64, depth: int = 2, heads: int = 4, dropout: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.projection = keras.layers.Dense(units, activation="relu")
        self.embedding = hierattn.layers.WordEmbedding(self.words, units)  # It also takes Gumbel's soft words.
        self.blocks = [Block(units, heads, dropout) for _ in range(depth)]
        self.norm = keras.layers.LayerNormalization()
        self.logits = keras.layers.Dense(self.words)

    def encode(self, regions: Tensors, training: bool = False) -> dict[str, Any]:
        """Once for an image: each block's keys and values of the objects, `[B, R, 2U]`."""
        objects = self.projection(regions["local"])
        kept = [block.to_image.key_value(objects) for block in self.blocks]
        return {"objects": kept, "mask": hierattn.layers.region_mask(regions["local"])}

    def initial_state(self, memory: dict[str, Any]) -> list[tf.Tensor]:
        """Each block's keys and values of the words so far. An axis that starts empty may grow."""
        return [tf.zeros([tf.shape(memory["mask"])[0], 0, 2 * self.units]) for _ in self.blocks]

    def step(
        self, memory: dict[str, Any], state: list[tf.Tensor], words: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, list[tf.Tensor], Tensors]:
        x = self.embedding(words) + positions(tf.shape(state[0])[2], self.units)  # [B, S, U]
        new_state = []
        for block, past, objects in zip(self.blocks, state, memory["objects"], strict=True):
            x, past, weights = block(x, past, objects, memory["mask"], training=training)
            new_state.append(past)
        return self.logits(self.norm(x)), new_state, {"local_attention": weights}
