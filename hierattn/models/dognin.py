"""The four captioners that Dognin et al. compare. The paper has no equations; docs/models.md gives ours."""

import tensorflow as tf

from hierattn.config.schema import Model
from hierattn.models.interface import CaptionModel, Dimensions, Forced, forcing_inputs
from hierattn.models.network import Tensors
from hierattn.models.ops import (
    NEVER,
    LoopKernel,
    dense,
    dropout,
    lstm_cell,
    masked_softmax,
    matmul,
    mean_weights,
    project_words,
    region_mask,
    region_mean,
    sizes,
    take,
)
from hierattn.models.rows import Rows

State = tuple[tf.Tensor, ...]


class GridCaptioner(CaptionModel):
    """One LSTM over the global regions. Words go in and logits come out outside the time loop."""

    branches = ("global",)

    def __init__(
        self, config: Model, dimensions: Dimensions, seed: int, gates: int, context: int, outputs: int
    ) -> None:
        super().__init__(dimensions, seed)
        self.units, self.rate = config.units, config.dropout
        height = config.embedding + context + config.units
        self.embedding = self.uniform("embedding", (self.words, config.embedding), 1.0)
        self.word = self.matrix("lstm/w_word", config.embedding, gates, height), self.bias("lstm/b", gates)
        self.w_context = self.matrix("lstm/w_context", context, gates, height)
        self.w_hidden = self.matrix("lstm/w_hidden", config.units, gates, height)
        self.w_out, self.b_out = self.matrix("output/w_out", outputs, self.words), self.bias("output/b_out", self.words)

    def layer(self, name: str, inputs: int, outputs: int) -> tuple[tf.Variable, tf.Variable]:
        return self.matrix(f"{name}/w", inputs, outputs), self.bias(f"{name}/b", outputs)

    def encode(self, regions: Tensors) -> Tensors:
        return self.look(regions["global"]) | {"recur": LoopKernel(self.w_hidden), "admit": LoopKernel(self.w_context)}

    def look(self, features: tf.Tensor) -> Tensors:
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
    ) -> Forced:
        previous, packing, rows = forcing_inputs(captions)
        (inputs,) = project_words(packing.pack(previous), self.embedding, self.word)
        outputs = packing.scan(
            lambda state, x, live: self.advance(memory, state, x, rows.select(live))[:2],
            self.initial_state(memory, rows),
            inputs,
            self.w_out.shape[0],
        )
        logits = dense(dropout(outputs, self.rate, seed, 0), self.w_out, self.b_out)
        return Forced(logits, packing, tf.zeros(tf.shape(packing.lengths)))


def tanh_scores(keys: tf.Tensor, query: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    """`w . tanh(key + query)`, from `[B, R, U]` and `[B, S, U]` to `[B, S, R]`."""
    hidden = tf.tanh(keys[:, None] + query[:, :, None])
    return tf.reshape(tf.matmul(tf.reshape(hidden, [-1, w.shape[0]]), w), sizes(hidden)[:3])


class NonAttentional(GridCaptioner):
    """Reads the mean region at every step, so the attention that it reports is even."""

    def __init__(self, config: Model, dimensions: Dimensions, seed: int = 0) -> None:
        super().__init__(config, dimensions, seed, 4 * config.units, config.units, config.units)
        self.summary_layer = self.layer("mean", dimensions.widths["global"], config.units)

    def look(self, features: tf.Tensor) -> Tensors:
        mask = region_mask(features)
        mean = tf.nn.relu(dense(region_mean(features, mask), *self.summary_layer))
        return {"gates": matmul(mean, self.w_context), "weights": mean_weights(mask)}

    def advance(self, memory: Tensors, state: State, inputs: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        hidden, cell = lstm_cell(inputs + take(memory["gates"], rows.image) + memory["recur"](state[0]), state[1])
        return hidden, (hidden, cell), {"global_attention": tf.gather(memory["weights"], rows.image)}


class Att2All(GridCaptioner):
    """Rennie et al.: the attended feature feeds every gate and the output; the candidate is a maxout."""

    def __init__(self, config: Model, dimensions: Dimensions, seed: int = 0) -> None:
        width = config.projection or dimensions.widths["global"]
        super().__init__(config, dimensions, seed, 5 * config.units, width, config.units + width)
        self.projection = self.layer("input", dimensions.widths["global"], width) if config.projection else None
        self.key = self.layer("attention/key", width, config.units)
        self.w_query = self.matrix("attention/w_query", config.units, config.units)
        self.w_att = self.matrix("attention/w_att", config.units, 1)

    def look(self, features: tf.Tensor) -> Tensors:
        values = features
        if self.projection:
            values = tf.nn.relu(dense(values, *self.projection))
        return {"values": values, "keys": dense(values, *self.key), "mask": region_mask(features)}

    def advance(self, memory: Tensors, state: State, inputs: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        def attend(keys: tf.Tensor, values: tf.Tensor, mask: tf.Tensor, query: tf.Tensor) -> State:
            alpha = masked_softmax(tanh_scores(keys, query, self.w_att), mask[:, None])
            return alpha, tf.matmul(alpha, values)

        hidden, cell = state
        shared = [memory["keys"], memory["values"], memory["mask"]]
        alpha, context = rows.per_image(attend, shared, [matmul(hidden, self.w_query)])
        gates = inputs + memory["admit"](context) + memory["recur"](hidden)
        admit, first, second, forget, emit = tf.split(gates, 5, 1)
        cell = cell * tf.sigmoid(forget + 1.0) + tf.sigmoid(admit) * tf.maximum(first, second)
        hidden = tf.sigmoid(emit) * tf.tanh(cell)
        return tf.concat([hidden, context], 1), (hidden, cell), {"global_attention": alpha}


class Sentinel(GridCaptioner):
    """Lu et al.'s visual sentinel. The context-aware captioner (fig. 1) differs in one input: its LSTM
    reads the previous step's mixture of regions and sentinel where this reads the mean region."""

    def __init__(self, config: Model, dimensions: Dimensions, seed: int = 0) -> None:
        units = config.units
        super().__init__(config, dimensions, seed, 5 * units, units, units)
        self.context_aware = config.kind == "context_aware"
        self.projection = self.layer("input", dimensions.widths["global"], units)
        self.summary_layer = self.layer("mean", dimensions.widths["global"], units)
        self.key = self.layer("attention/key", units, units)
        self.sentinel_key = self.layer("attention/sentinel", units, units)
        self.w_query = self.matrix("attention/w_query", units, units)
        self.w_att = self.matrix("attention/w_att", units, 1)

    def look(self, features: tf.Tensor) -> Tensors:
        mask = region_mask(features)
        values = tf.nn.relu(dense(features, *self.projection))
        mean = tf.nn.relu(dense(region_mean(features, mask), *self.summary_layer))
        memory = {"values": values, "keys": dense(values, *self.key), "mask": mask, "mean": mean}
        return memory if self.context_aware else memory | {"gates": matmul(mean, self.w_context)}

    def initial_state(self, memory: Tensors, rows: Rows) -> State:
        state = super().initial_state(memory, rows)
        return (*state, take(memory["mean"], rows.image)) if self.context_aware else state

    def advance(self, memory: Tensors, state: State, inputs: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        def attend(keys: tf.Tensor, values: tf.Tensor, mask: tf.Tensor, query: tf.Tensor, own: tf.Tensor) -> State:
            scores = tanh_scores(keys, query, self.w_att)
            pi = tf.nn.softmax(tf.concat([scores + (1.0 - mask[:, None]) * NEVER, own], 2))  # [B, S, R + 1]
            return masked_softmax(scores, mask[:, None]), pi[..., -1:], tf.matmul(pi[..., :-1], values)

        seen = memory["admit"](state[2]) if self.context_aware else take(memory["gates"], rows.image)
        gates, sentinel_gate = tf.split(inputs + seen + memory["recur"](state[0]), [4 * self.units, self.units], 1)
        hidden, cell = lstm_cell(gates, state[1])
        sentinel = tf.sigmoid(sentinel_gate) * tf.tanh(cell)
        query = matmul(hidden, self.w_query)
        own = tf.matmul(tf.tanh(dense(sentinel, *self.sentinel_key) + query), self.w_att)
        alpha, share, context = rows.per_image(attend, [memory["keys"], memory["values"], memory["mask"]], [query, own])
        context += share * sentinel
        state = (hidden, cell, context) if self.context_aware else (hidden, cell)
        return context + hidden, state, {"global_attention": alpha, "sentinel": share[:, 0]}
