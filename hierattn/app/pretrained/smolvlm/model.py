"""SmolVLM's language model as a captioner. Its regions are the image tokens of `vision.py`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.app.pretrained.smolvlm.llama import AdaptedDense, DecoderBlock, RMSNorm, rotation
from hierattn.app.pretrained.smolvlm.shared_trace import sharing_one_trace
from hierattn.data.text.tokens import END, START
from hierattn.layers.core import Layer, product
from hierattn.layers.masking import NEVER
from hierattn.models.base import CaptionModel, Tensors

#: For each block, keys and values: of the prompt and the image `[B, P, 2K, H]`, or of the words `[B, S, t, 2K, H]`.
Cache = list[tf.Tensor]


def shown_blocks(attention: list[Any]) -> list[Any]:
    """We show the attention of the blocks where it moves most with the words."""
    return attention[len(attention) // 2 : len(attention) * 4 // 5 + 1]


class FrozenEmbedding(Layer):
    def __init__(self, words: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table = self.pretrained("embedding", (words, units))
        self.built = True

    def call(self, words: tf.Tensor) -> tf.Tensor:
        table = tf.convert_to_tensor(self.table)
        return product(words, table) if words.dtype.is_floating else tf.gather(table, words)


class SmolVLMCaptioner(CaptionModel):
    """It reads `before_image`, the image and `after_image`, whose last token takes the place of START."""

    accepts_padding = False  # Its regions are tokens of the prompt.

    def __init__(
        self,
        units: int,
        hidden_units: int,
        depth: int,
        heads: int,
        key_heads: int,
        rope_base: float,
        epsilon: float,
        before_image: Sequence[int],
        after_image: Sequence[int],
        special: Sequence[int],
        rank: int = 0,
        first_words: Sequence[int] = (),
        last_words: Sequence[int] = (),
        precision: str = "float32",
        detach_prompt: bool = False,
        **kwargs: Any,
    ) -> None:
        """`rank` is that of the adapters, and `precision` that of the frozen matrices.

        `first_words`, if any, are the only tokens that may begin a caption. One of `last_words` ends it.
        With `detach_prompt`, no gradient goes back through the image and the prompt, which are most of the tokens.
        """
        super().__init__(**kwargs)
        self.units, self.rope_base, self.cache_shape = units, rope_base, (2 * key_heads, units // heads)
        self.before_image, self.after_image = np.array(before_image, np.int32), np.array(after_image, np.int32)
        self.banned, self.first_words = np.array(special), np.array(first_words, np.int32)
        self.last_words, self.detach_prompt = np.array(last_words, np.int32), detach_prompt
        self.embedding = FrozenEmbedding(self.words, units, name="embedding")
        self.blocks = [
            DecoderBlock(units, hidden_units, heads, key_heads, epsilon, rank, precision, name=f"block_{number}")
            for number in range(depth)
        ]
        self.norm = RMSNorm(units, epsilon, name="norm")
        self.output_layer = AdaptedDense(units, self.words, precision=precision, name="output")

    def decoder(self, x: tf.Tensor, prefixes: Cache, pasts: Cache) -> tuple[tf.Tensor, Cache, list[tf.Tensor]]:
        """From embeddings `[B, S, T, units]` to the last block's output, the new `pasts` and each block's attention."""
        steps, seen = tf.shape(x)[2], tf.shape(pasts[0])[2]
        positions = seen + tf.range(steps)
        cos, sin = rotation(tf.shape(prefixes[0])[1] + positions, self.cache_shape[1], self.rope_base)
        context = {"cos": cos, "sin": sin, "future": tf.cast(tf.range(seen + steps) > positions[:, None], tf.float32)}
        x, new_pasts, attention = tf.reshape(x, [-1, self.units]), [], []
        for block, prefix, past in zip(sharing_one_trace(self.blocks), prefixes, pasts, strict=True):
            x, past, weights = block(x, context | {"prefix": prefix, "past": past})
            new_pasts.append(past)
            attention.append(weights)
        return x, new_pasts, attention

    def prompt(self, image: tf.Tensor) -> tf.Tensor:
        """The embeddings `[B, P, units]` of all that comes before START."""
        before, after = (
            tf.tile(self.embedding(tf.constant(ids))[None], [tf.shape(image)[0], 1, 1])
            for ids in (self.before_image, self.after_image[:-1])
        )
        return tf.concat([before, image, after], 1)

    def encode(self, regions: Tensors, training: bool = False) -> dict[str, Any]:
        nothing = [tf.zeros([tf.shape(regions["global"])[0], 0, *self.cache_shape])] * len(self.blocks)
        _, pasts, _ = self.decoder(self.prompt(regions["global"])[:, None], nothing, [x[:, None] for x in nothing])
        return {"prefixes": [tf.stop_gradient(past[:, 0]) if self.detach_prompt else past[:, 0] for past in pasts]}

    def initial_state(self, memory: dict[str, Any]) -> Cache:
        return [tf.zeros([tf.shape(memory["prefixes"][0])[0], 0, *self.cache_shape])] * len(self.blocks)

    def embed(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The embeddings of ids or soft one-hots, and a mask that is 1 where a word is START."""
        is_start = words[..., START] if words.dtype.is_floating else tf.cast(tf.equal(words, START), tf.float32)
        start, colon = tf.unstack(self.embedding(tf.constant([START, self.after_image[-1]])))
        return self.embedding(words) + is_start[..., None] * (colon - start), is_start

    def logits_and_attention(
        self, hidden: tf.Tensor, is_start: tf.Tensor, attention: list[tf.Tensor]
    ) -> tuple[tf.Tensor, Tensors]:
        logits = tf.reshape(self.output_layer(self.norm(hidden)), [*tf.unstack(tf.shape(is_start)), self.words])
        if len(self.first_words):
            others = np.full(self.words, NEVER, np.float32)
            others[self.first_words] = 0
            logits += is_start[..., None] * others
        weights = tf.add_n(shown_blocks(attention))[..., len(self.before_image) : 1 - len(self.after_image)]
        return logits, {"global_attention": weights / tf.reduce_sum(weights, -1, keepdims=True)}

    def read(self, memory: dict[str, Any], pasts: Cache, words: tf.Tensor) -> tuple[tf.Tensor, Cache, Tensors]:
        """`step` for several words at once: ids `[B, S, T]`, or soft one-hots."""
        x, is_start = self.embed(words)
        hidden, pasts, attention = self.decoder(x, memory["prefixes"], pasts)
        logits, shown = self.logits_and_attention(hidden, is_start, attention)
        if len(self.last_words) and not words.dtype.is_floating:
            is_over = tf.reduce_any(tf.equal(words[..., None], self.last_words), -1, keepdims=True)
            logits = tf.where(is_over, tf.one_hot(END, self.words, 0.0, NEVER), logits)
        return logits, pasts, shown

    def step(
        self, memory: dict[str, Any], state: Cache, words: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, Cache, Tensors]:
        logits, state, attention = self.read(memory, state, words[:, :, None])
        return logits[:, :, 0], state, {name: x[:, :, 0] for name, x in attention.items()}

    def teacher_force(
        self, memory: dict[str, Any], tokens: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, Tensors]:
        """All the steps in one pass."""
        previous = tf.pad(tokens[..., :-1], [[0, 0], [0, 0], [1, 0]], constant_values=START)
        nothing = tf.zeros([tf.shape(tokens)[0], tf.shape(tokens)[1], 0, *self.cache_shape])
        logits, _, attention = self.read(memory, [nothing] * len(self.blocks), previous)
        return logits, attention

    def _trace(self, regions: Tensors) -> None:
        """Its layers know their sizes, and have made their weights."""
