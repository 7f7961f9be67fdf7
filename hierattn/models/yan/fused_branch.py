"""`AttentionLSTM` on flat rows, with whatever does not depend on the step taken out of the loop."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from hierattn.layers.masking import masked_softmax, region_mask, region_mean
from hierattn.models.fused_ops import LoopKernel, dense, lstm_cell
from hierattn.models.rows import Rows
from hierattn.models.yan import fused_attention

#: Mixing each image's regions takes many small products, whose multiplications cost this many of a large product's.
MIXING_COST = 3


class BranchMemory(NamedTuple):
    features: tf.Tensor  # [B, R, D]
    mask: tf.Tensor  # [B, R]
    keys: tf.Tensor  # [B, R, D]: the features times W_f
    hidden: tf.Tensor  # [B, U]
    cell: tf.Tensor  # [B, U]
    #: `[B, R, 4U]`: the features times the LSTM's context kernel. Since `(sum_i a_i f_i) W` equals
    #: `sum_i a_i (f_i W)`, this replaces a product per row and step with one per region.
    values: tf.Tensor | None = None


class RecurrentWeights(NamedTuple):
    """The weights inside the time loop."""

    w_a: tf.Tensor
    b_a: tf.Tensor
    w_att: tf.Tensor
    w_s: tf.Tensor
    b_s: tf.Tensor
    w_hidden: tf.Tensor
    w_context: tf.Tensor


class StepResult(NamedTuple):
    hidden: tf.Tensor  # [rows, U]
    cell: tf.Tensor  # [rows, U]
    alpha: tf.Tensor  # [rows, R]
    gate: tf.Tensor  # [rows, 1]
    # The gradient needs the rest.
    negated_query: tf.Tensor  # [rows, D]
    context: tf.Tensor  # [rows, D], or [rows, 4U] from `values`
    gates: tf.Tensor  # [rows, 4U]


class Branch:
    def __init__(self, weights: Mapping[str, tf.Variable], name: str) -> None:
        w = {path.removeprefix(f"{name}/"): weight for path, weight in weights.items() if path.startswith(f"{name}/")}
        self.depth, self.units = w["initial/w_h"].shape
        self.projection = (w["input/w"], w["input/b"]) if "input/w" in w else None
        self.initial = [(w[f"initial/w_{part}"], w[f"initial/b_{part}"]) for part in "hc"]
        self.w_f = w["attention/w_f"]
        self.word = w["lstm/w_word"], w["lstm/b"]
        self.w_global = w.get("lstm/w_global")
        parts = ("attention/w_a", "attention/b_a", "attention/w_att", "gate/w_s", "gate/b_s")
        self.recurrent = RecurrentWeights._make([*map(w.get, parts), w["lstm/w_hidden"], w["lstm/w_context"]])

    def encode(self, features: tf.Tensor) -> BranchMemory:
        mask = region_mask(features)
        if self.projection:
            features = tf.nn.relu(dense(features, *self.projection))
        mean = region_mean(features, mask)
        hidden, cell = (tf.tanh(dense(mean, *layer)) for layer in self.initial)
        return BranchMemory(features, mask, dense(features, self.w_f), hidden, cell)

    def specialize(self, memory: BranchMemory, steps: float) -> BranchMemory:
        """Projects the regions if that takes less time than projecting `steps` contexts."""
        regions, gates = memory.features.shape[1], 4 * self.units
        if regions is None or memory.values is not None:
            return memory
        mixing = MIXING_COST * steps * regions
        if (regions * self.depth + mixing) * gates >= (steps * gates + mixing) * self.depth:
            return memory
        return memory._replace(values=dense(memory.features, self.recurrent.w_context))


class Stepper:
    """A branch's step, for one batch of images."""

    def __init__(self, weights: RecurrentWeights, memory: BranchMemory) -> None:
        self.weights, self.memory = weights, memory
        self.query, self.from_hidden = LoopKernel(weights.w_a), LoopKernel(weights.w_hidden)
        self.from_context = LoopKernel(weights.w_context) if memory.values is None else lambda context: context

    def __call__(self, hidden: tf.Tensor, cell: tf.Tensor, inputs: tf.Tensor, rows: Rows) -> StepResult:
        """One step. `inputs` `[rows, 4U]` is the part of the LSTM's gates that the recurrence does not touch."""
        weights, memory = self.weights, self.memory
        negated_query = -weights.b_a - self.query(hidden)
        if weights.w_s is None:
            gate = tf.ones_like(hidden[:, :1])
        else:
            gate = tf.sigmoid(tf.matmul(hidden, weights.w_s) + weights.b_s)

        def attend(
            keys: tf.Tensor, values: tf.Tensor, mask: tf.Tensor, negated_query: tf.Tensor, gate: tf.Tensor
        ) -> tuple[tf.Tensor, tf.Tensor]:
            alpha = masked_softmax(fused_attention.scores(keys, negated_query, weights.w_att), mask[:, None])
            return alpha, tf.matmul(alpha * gate, values)

        values = memory.features if memory.values is None else memory.values
        alpha, context = rows.per_image(attend, [memory.keys, values, memory.mask], [negated_query, gate])
        gates = inputs + self.from_hidden(hidden) + self.from_context(context)
        return StepResult(*lstm_cell(gates, cell), alpha, gate, negated_query, context, gates)
