"""The fused implementation of `model.py`: it computes on no padding, and reads a shared prefix once."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from hierattn.layers.masking import masked_softmax, region_mask
from hierattn.models.base import Discriminator, Scores, Tensors
from hierattn.models.flat import FlatDiscriminator
from hierattn.models.fused_ops import LoopKernel, dense, lstm_cell, matmul, project_words
from hierattn.models.ops import caption_lengths, is_first_of_its_kind, sizes, take
from hierattn.models.packing import Packing
from hierattn.models.rows import Rows
from hierattn.models.weights import variables


class Prefix(NamedTuple):
    """For each row, a beginning that has been read already."""

    length: tf.Tensor  # [rows]
    state: tf.Tensor  # [rows, 2U]: h and c after its last word


class FusedLSTM(FlatDiscriminator):
    def __init__(self, model: Discriminator) -> None:
        super().__init__(model)
        self.w = w = variables(model)
        self.units, self.embedding, self.word = model.units, w["embedding"], (w["lstm/w_word"], w["lstm/b"])

    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        return {}

    def score(
        self, memory: Tensors, words: tf.Tensor, rows: Rows, lengths: tf.Tensor | None = None, training: bool = False
    ) -> Scores:
        lengths = caption_lengths(words) if lengths is None else lengths
        return self.score_from(memory, words, rows, tf.maximum(lengths, 1), None)

    def completion_scorer(self, memory: Tensors, sampled: tf.Tensor) -> Callable[..., Scores]:
        # Roll-outs read more words than the vocabulary has.
        memory = memory | {"table": dense(self.embedding, *self.word)}
        states, packing = self.read(memory, sampled, caption_lengths(sampled))

        def score(tokens: tf.Tensor, rows: Rows, parent: tf.Tensor, kept: tf.Tensor) -> Scores:
            prefix = Prefix(kept, tf.gather(states, packing.position(parent, kept - 1)))
            return self.score_from(memory, tokens, rows, tf.maximum(caption_lengths(tokens), 1), prefix)

        return score

    def score_from(
        self, memory: Tensors, words: tf.Tensor, rows: Rows, lengths: tf.Tensor, prefix: Prefix | None
    ) -> Scores:
        """`prefix` only saves work: `words` holds the whole captions all the same."""
        states, packing = self.read(memory, words, lengths, prefix)
        last = take(states, packing.position(tf.range(tf.size(lengths)), packing.lengths - 1))
        return self.compare(memory, self.summary(last[:, : self.units], words, lengths), rows)

    def summary(self, hidden: tf.Tensor, words: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """What `compare` gets of each caption, from the LSTM's last state `[rows, U]`."""
        return hidden

    def compare(self, memory: Tensors, caption: tf.Tensor, rows: Rows) -> Scores:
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

        from_hidden = LoopKernel(self.w["lstm/w_hidden"])

        def advance(state: list[tf.Tensor], x: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            state = list(lstm_cell(x + from_hidden(state[0]), state[1]))
            return tf.concat(state, 1), state

        return packing.scan(advance, tf.split(state, 2, 1), inputs, 2 * self.units), packing


class FusedSentence(FusedLSTM):
    def compare(self, memory: Tensors, caption: tf.Tensor, rows: Rows) -> Scores:
        fake, real = tf.unstack(dense(caption, self.w["output/w"], self.w["output/b"]), axis=1)
        return Scores(real - fake, (caption,), {})


class FusedCoherence(FusedLSTM):
    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        return {"image": dense(self.model.pooled(regions), self.w["image/w"], self.w["image/b"])}

    def compare(self, memory: Tensors, caption: tf.Tensor, rows: Rows) -> Scores:
        image = take(memory["image"], rows.image)
        return Scores(tf.reduce_sum(image * caption, 1), (image, caption), {})


class FusedDistilled(FusedLSTM):
    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        return self.model.encode(regions)

    def summary(self, hidden: tf.Tensor, words: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        is_word = tf.sequence_mask(lengths, sizes(words)[1], tf.float32)
        if words.dtype.is_floating:
            bag = matmul(tf.reduce_max(words * is_word[..., None], 1), self.embedding)
        else:
            counts = is_word * tf.cast(is_first_of_its_kind(words), tf.float32)
            bag = tf.matmul(counts[:, None], take(self.embedding, words))[:, 0]
        return tf.math.l2_normalize(dense(tf.concat([hidden, bag], 1), self.w["caption/w"], self.w["caption/b"]), 1)

    def compare(self, memory: Tensors, caption: tf.Tensor, rows: Rows) -> Scores:
        image, bias = take(memory["image"], rows.image), take(memory["bias"], rows.image)
        return Scores(tf.reduce_sum(image * caption, 1) + bias, (image, caption), {})


class FusedCoAttention(FusedLSTM):
    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        values = dense(regions["global"], self.w["image/w"], self.w["image/b"])
        products = {name: dense(values, self.w[f"attention/{name}"]) for name in ("q", "w1", "w4")}
        return products | {"values": values, "mask": region_mask(regions["global"])}

    def score_from(
        self, memory: Tensors, words: tf.Tensor, rows: Rows, lengths: tf.Tensor, prefix: Prefix | None
    ) -> Scores:
        states, packing = self.read(memory, words[:, : tf.reduce_max(lengths)], lengths)  # Pooling needs every word.
        hidden = states[:, : self.units]
        per_word = [
            packing.unpack(x)
            for x in (hidden, matmul(hidden, self.w["attention/w2"]), matmul(hidden, self.w["attention/w3"]))
        ]
        shared = [memory[name] for name in ("values", "q", "w1", "w4", "mask")]
        real = tf.sequence_mask(lengths, packing.max_steps, tf.float32)
        alpha, beta, image, caption = rows.per_image(self._pool, shared, [*per_word, real])
        image, caption = matmul(image, self.w["output/u_image"]), matmul(caption, self.w["output/u_caption"])
        return Scores(tf.reduce_sum(image * caption, 1), (image, caption), {"regions": alpha, "words": beta})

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
        alpha = masked_softmax(
            dense(tf.tanh(v_w1[:, None] + from_words), self.w["attention/w_a"])[..., 0], mask[:, None]
        )
        beta = masked_softmax(dense(tf.tanh(s_w3 + from_regions), self.w["attention/w_b"])[..., 0], real)
        return alpha, beta, tf.matmul(alpha, v), tf.matmul(beta[:, :, None], s)[:, :, 0]
