"""The fused implementation of `model.py`. Words go in and logits come out outside the time loop."""

from typing import Any

import tensorflow as tf

from hierattn.layers.masking import NEVER, masked_softmax, mean_weights, region_mask, region_mean
from hierattn.models.base import CaptionModel, Tensors
from hierattn.models.flat import FusedCaptioner, TeacherForced
from hierattn.models.fused_ops import LoopKernel, dense, lstm_cell, matmul, project_words
from hierattn.models.ops import sizes, take
from hierattn.models.packing import forcing_inputs
from hierattn.models.rows import Rows
from hierattn.models.weights import variables

State = tuple[tf.Tensor, ...]


class FusedGrid(FusedCaptioner):
    def __init__(self, model: CaptionModel) -> None:
        super().__init__(model)
        self.w = w = variables(model)
        self.units, self.rate = model.units, model.output_layer.dropout.rate
        self.embedding, self.word = w["embedding"], (w["lstm/w_word"], w["lstm/b"])
        self.w_context, self.w_out, self.b_out = w["lstm/w_context"], w["output/w_out"], w["output/b_out"]
        self.w_query, self.w_att = w.get("attention/w_query"), w.get("attention/w_att")

    def affine(self, name: str, x: tf.Tensor) -> tf.Tensor:
        return dense(x, self.w[f"{name}/w"], self.w[f"{name}/b"])

    def encode(self, regions: Tensors, training: bool = False) -> dict[str, Any]:
        kernels = {"from_hidden": LoopKernel(self.w["lstm/w_hidden"]), "from_context": LoopKernel(self.w_context)}
        return self.encode_grid(regions["global"]) | kernels

    def encode_grid(self, features: tf.Tensor) -> Tensors:
        raise NotImplementedError

    def advance(self, memory: Tensors, state: State, inputs: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        """From the word's share of the gates to the output layer's input, the state and the attention."""
        raise NotImplementedError

    def initial_state(self, memory: Tensors, rows: Rows) -> State:
        zeros = tf.zeros([tf.size(rows.image), self.units])
        return zeros, zeros

    def step(self, memory: Tensors, state: State, words: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        (inputs,) = project_words(words, self.embedding, self.word)
        output, state, attention = self.advance(memory, state, inputs, rows)
        return dense(output, self.w_out, self.b_out), state, attention

    def teacher_force(
        self, memory: Tensors, captions: tf.Tensor, seed: tf.Tensor | None = None, penalize: bool = False
    ) -> TeacherForced:
        previous, packing, rows = forcing_inputs(captions)
        (inputs,) = project_words(packing.pack(previous), self.embedding, self.word)
        outputs = packing.scan(
            lambda state, x, live: self.advance(memory, state, x, rows.select(live))[:2],
            self.initial_state(memory, rows),
            inputs,
            self.w_out.shape[0],
        )
        logits = dense(self.dropout(outputs, self.rate, seed, 0), self.w_out, self.b_out)
        return TeacherForced(logits, packing.index, tf.zeros(tf.shape(packing.lengths)))


def tanh_scores(keys: tf.Tensor, query: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    """`w . tanh(key + query)`, from `[B, R, U]` and `[B, S, U]` to `[B, S, R]`."""
    hidden = tf.tanh(keys[:, None] + query[:, :, None])
    return tf.reshape(tf.matmul(tf.reshape(hidden, [-1, w.shape[0]]), w), sizes(hidden)[:3])


class FusedNonAttentional(FusedGrid):
    def encode_grid(self, features: tf.Tensor) -> Tensors:
        mask = region_mask(features)
        mean = tf.nn.relu(self.affine("mean", region_mean(features, mask)))
        return {"gates": matmul(mean, self.w_context), "weights": mean_weights(mask)}

    def advance(self, memory: Tensors, state: State, inputs: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        hidden, cell = lstm_cell(inputs + take(memory["gates"], rows.image) + memory["from_hidden"](state[0]), state[1])
        return hidden, (hidden, cell), {"global_attention": tf.gather(memory["weights"], rows.image)}


class FusedAtt2All(FusedGrid):
    def encode_grid(self, features: tf.Tensor) -> Tensors:
        values = features
        if "input/w" in self.w:
            values = tf.nn.relu(self.affine("input", values))
        return {"values": values, "keys": self.affine("attention/key", values), "mask": region_mask(features)}

    def advance(self, memory: Tensors, state: State, inputs: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        def attend(keys: tf.Tensor, values: tf.Tensor, mask: tf.Tensor, query: tf.Tensor) -> State:
            alpha = masked_softmax(tanh_scores(keys, query, self.w_att), mask[:, None])
            return alpha, tf.matmul(alpha, values)

        hidden, cell = state
        shared = [memory["keys"], memory["values"], memory["mask"]]
        alpha, context = rows.per_image(attend, shared, [matmul(hidden, self.w_query)])
        gates = inputs + memory["from_context"](context) + memory["from_hidden"](hidden)
        i, g1, g2, f, o = tf.split(gates, 5, 1)
        cell = cell * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.maximum(g1, g2)
        hidden = tf.sigmoid(o) * tf.tanh(cell)
        return tf.concat([hidden, context], 1), (hidden, cell), {"global_attention": alpha}


class FusedSentinel(FusedGrid):
    context_aware = False

    def encode_grid(self, features: tf.Tensor) -> Tensors:
        mask = region_mask(features)
        values = tf.nn.relu(self.affine("input", features))
        mean = tf.nn.relu(self.affine("mean", region_mean(features, mask)))
        memory = {"values": values, "keys": self.affine("attention/key", values), "mask": mask, "mean": mean}
        return memory if self.context_aware else memory | {"gates": matmul(mean, self.w_context)}

    def initial_state(self, memory: Tensors, rows: Rows) -> State:
        state = super().initial_state(memory, rows)
        return (*state, take(memory["mean"], rows.image)) if self.context_aware else state

    def advance(self, memory: Tensors, state: State, inputs: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        def attend(keys: tf.Tensor, values: tf.Tensor, mask: tf.Tensor, query: tf.Tensor, own: tf.Tensor) -> State:
            scores = tanh_scores(keys, query, self.w_att)
            pi = tf.nn.softmax(tf.concat([scores + (1.0 - mask[:, None]) * NEVER, own], 2))  # [B, S, R + 1]
            return masked_softmax(scores, mask[:, None]), pi[..., -1:], tf.matmul(pi[..., :-1], values)

        seen = memory["from_context"](state[2]) if self.context_aware else take(memory["gates"], rows.image)
        gates, sentinel_gate = tf.split(
            inputs + seen + memory["from_hidden"](state[0]), [4 * self.units, self.units], 1
        )
        hidden, cell = lstm_cell(gates, state[1])
        sentinel = tf.sigmoid(sentinel_gate) * tf.tanh(cell)
        query = matmul(hidden, self.w_query)
        own = tf.matmul(tf.tanh(self.affine("attention/sentinel", sentinel) + query), self.w_att)
        alpha, share, context = rows.per_image(attend, [memory["keys"], memory["values"], memory["mask"]], [query, own])
        context += share * sentinel
        state = (hidden, cell, context) if self.context_aware else (hidden, cell)
        return context + hidden, state, {"global_attention": alpha, "sentinel": share[:, 0]}


class FusedContextAware(FusedSentinel):
    context_aware = True
