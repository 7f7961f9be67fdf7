"""Discriminators: Yan et al.'s figs. 2 and 3, and Dognin et al.'s Joint-Emb and co-attention (fig. 2)."""

from typing import NamedTuple

import tensorflow as tf

from hierattn.models.interface import Dimensions
from hierattn.models.network import Network, Tensors
from hierattn.models.ops import (
    LoopKernel,
    dense,
    lstm_cell,
    masked_softmax,
    matmul,
    project_words,
    region_mask,
    region_mean,
    sizes,
    take,
)
from hierattn.models.packing import Packing, caption_lengths
from hierattn.models.rows import Rows


class Prefix(NamedTuple):
    """For each row, a beginning that has been read already."""

    length: tf.Tensor  # [rows]
    state: tf.Tensor  # [rows, 2U]: h and c after its last word


class Judgement(NamedTuple):
    logit: tf.Tensor  # [rows]; D is its sigmoid.
    embeddings: tuple[tf.Tensor, ...]  # The image's and the caption's, for feature matching.
    attention: Tensors


class Discriminator(Network):
    """Captions are ids `[rows, T]`, or soft one-hots `[rows, T, V]` that come with their lengths."""

    branches: tuple[str, ...] = ()

    def __init__(self, units: int, dimensions: Dimensions, seed: int) -> None:
        super().__init__(seed + 1)  # Not the captioner's first values, where names and shapes coincide.
        self.units = units
        self.embedding = self.uniform("embedding", (dimensions.words, units), 1.0)
        self.word = self.matrix("lstm/w_word", units, 4 * units, 2 * units), self.bias("lstm/b", 4 * units)
        self.w_hidden = self.matrix("lstm/w_hidden", units, 4 * units, 2 * units)

    def encode(self, regions: Tensors) -> Tensors:
        return {}

    def specialize(self, memory: Tensors) -> Tensors:
        """For roll-outs, which read more words than the vocabulary has."""
        return memory | {"table": dense(self.embedding, *self.word)}

    def judge(
        self,
        memory: Tensors,
        words: tf.Tensor,
        rows: Rows,
        lengths: tf.Tensor | None = None,
        prefix: Prefix | None = None,
    ) -> Judgement:
        """`prefix` only saves work: `words` holds the whole captions all the same."""
        lengths = caption_lengths(words) if lengths is None else lengths
        states, packing = self.read(memory, words, tf.maximum(lengths, 1), prefix)
        last = take(states, packing.position(tf.range(tf.size(lengths)), packing.lengths - 1))
        return self.compare(memory, last[:, : self.units], rows)

    def compare(self, memory: Tensors, caption: tf.Tensor, rows: Rows) -> Judgement:
        """From the LSTM's last state `[rows, U]`."""
        raise NotImplementedError

    def read(
        self, memory: Tensors, words: tf.Tensor, lengths: tf.Tensor, prefix: Prefix | None = None
    ) -> tuple[tf.Tensor, Packing]:
        """The LSTM's `[h; c]` after each word beyond the prefix, packed."""
        steps = sizes(words)[1]
        if prefix is None:
            state = tf.zeros([tf.size(lengths), 2 * self.units])
        else:
            places = tf.minimum(prefix.length[:, None] + tf.range(steps), steps - 1)
            words, lengths, state = tf.gather(words, places, batch_dims=1), lengths - prefix.length, prefix.state
        packing = Packing(lengths, steps)
        if "table" in memory:
            inputs = tf.gather(memory["table"], packing.pack(words))
        else:
            (inputs,) = project_words(packing.pack(words), self.embedding, self.word)

        recur = LoopKernel(self.w_hidden)

        def advance(state: list[tf.Tensor], x: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            state = list(lstm_cell(x + recur(state[0]), state[1]))
            return tf.concat(state, 1), state

        return packing.scan(advance, tf.split(state, 2, 1), inputs, 2 * self.units), packing


class SentenceDiscriminator(Discriminator):
    """A two-way softmax on the caption alone."""

    def __init__(self, units: int, dimensions: Dimensions, seed: int = 0) -> None:
        super().__init__(units, dimensions, seed)
        self.classes = self.matrix("output/w", units, 2), self.bias("output/b", 2)

    def compare(self, memory: Tensors, caption: tf.Tensor, rows: Rows) -> Judgement:
        fake, real = tf.unstack(dense(caption, *self.classes), axis=1)
        return Judgement(real - fake, (caption,), {})


class CoherenceDiscriminator(Discriminator):
    """`sigmoid(V_i . V_w)`, where `V_i` projects the mean regions of the given branches."""

    def __init__(self, units: int, dimensions: Dimensions, branches: tuple[str, ...], seed: int = 0) -> None:
        super().__init__(units, dimensions, seed)
        self.branches = branches
        width = sum(dimensions.widths[name] for name in branches)
        self.projection = self.matrix("image/w", width, units), self.bias("image/b", units)

    def encode(self, regions: Tensors) -> Tensors:
        means = [region_mean(regions[name], region_mask(regions[name])) for name in self.branches]
        return {"image": dense(tf.concat(means, 1), *self.projection)}

    def compare(self, memory: Tensors, caption: tf.Tensor, rows: Rows) -> Judgement:
        image = take(memory["image"], rows.image)
        return Judgement(tf.reduce_sum(image * caption, 1), (image, caption), {})


class CoAttentionDiscriminator(Discriminator):
    """Regions and words weigh each other through their affinity `Y = tanh(V Q S^T)` before pooling."""

    branches = ("global",)

    def __init__(self, units: int, dimensions: Dimensions, seed: int = 0) -> None:
        super().__init__(units, dimensions, seed)
        self.projection = self.matrix("image/w", dimensions.widths["global"], units), self.bias("image/b", units)
        self.square = {name: self.matrix(f"attention/{name}", units, units) for name in ("q", "w1", "w2", "w3", "w4")}
        self.w_a, self.w_b = (self.matrix(f"attention/{name}", units, 1) for name in ("w_a", "w_b"))
        self.u_image, self.u_caption = (
            self.matrix(f"output/{name}", units, units) for name in ("u_image", "u_caption")
        )

    def encode(self, regions: Tensors) -> Tensors:
        values = dense(regions["global"], *self.projection)
        products = {name: dense(values, self.square[name]) for name in ("q", "w1", "w4")}
        return products | {"values": values, "mask": region_mask(regions["global"])}

    def judge(
        self,
        memory: Tensors,
        words: tf.Tensor,
        rows: Rows,
        lengths: tf.Tensor | None = None,
        prefix: Prefix | None = None,
    ) -> Judgement:
        lengths = tf.maximum(caption_lengths(words) if lengths is None else lengths, 1)
        states, packing = self.read(memory, words[:, : tf.reduce_max(lengths)], lengths)  # Pooling needs every word.
        hidden = states[:, : self.units]
        per_word = [
            packing.unpack(x) for x in (hidden, matmul(hidden, self.square["w2"]), matmul(hidden, self.square["w3"]))
        ]
        shared = [memory[name] for name in ("values", "q", "w1", "w4", "mask")]
        real = tf.sequence_mask(lengths, packing.width, tf.float32)
        alpha, beta, image, caption = rows.per_image(self._pool, shared, [*per_word, real])
        image, caption = matmul(image, self.u_image), matmul(caption, self.u_caption)
        return Judgement(tf.reduce_sum(image * caption, 1), (image, caption), {"regions": alpha, "words": beta})

    def _pool(
        self,
        v: tf.Tensor,
        v_q: tf.Tensor,
        v_w1: tf.Tensor,
        v_w4: tf.Tensor,
        mask: tf.Tensor,
        s: tf.Tensor,
        s_w2: tf.Tensor,
        s_w3: tf.Tensor,
        real: tf.Tensor,
    ) -> tuple[tf.Tensor, ...]:
        """The `v` are `[B, R, U]` and the `s` `[B, S, T, U]`."""
        images, slots, steps, units = sizes(s)
        affinity = (
            tf.tanh(tf.matmul(tf.reshape(s, [images, slots * steps, units]), v_q, transpose_b=True)) * mask[:, None]
        )
        from_regions = tf.reshape(tf.matmul(affinity, v_w4), sizes(s))
        affinity = tf.reshape(affinity, [images, slots, steps, sizes(v)[1]])
        from_words = tf.matmul(affinity, s_w2, transpose_a=True)  # [B, S, R, U]
        alpha = masked_softmax(dense(tf.tanh(v_w1[:, None] + from_words), self.w_a)[..., 0], mask[:, None])
        beta = masked_softmax(dense(tf.tanh(s_w3 + from_regions), self.w_b)[..., 0], real)
        return alpha, beta, tf.matmul(alpha, v), tf.matmul(beta[:, :, None], s)[:, :, 0]
