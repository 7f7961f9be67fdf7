"""One attention LSTM of Yan et al., as in the authors' code. The global and local branch are two of it."""

from typing import NamedTuple

import tensorflow as tf

from hierattn.models import relu_attention
from hierattn.models.network import Network
from hierattn.models.ops import LoopKernel, dense, lstm_cell, masked_softmax, region_mask, region_mean
from hierattn.models.rows import Rows


class BranchMemory(NamedTuple):
    features: tf.Tensor  # [B, R, D]
    mask: tf.Tensor  # [B, R]
    keys: tf.Tensor  # [B, R, D]: the features times W_f
    hidden: tf.Tensor  # [B, U]
    cell: tf.Tensor  # [B, U]
    #: `[B, R, 4U]`: the features times the LSTM's context kernel. Since `(sum_i a_i f_i) W` equals
    #: `sum_i a_i (f_i W)`, this replaces a product per row and step with one per region.
    values: tf.Tensor | None = None


class Recurrent(NamedTuple):
    """The weights inside the time loop."""

    w_a: tf.Tensor
    b_a: tf.Tensor
    w_att: tf.Tensor
    w_s: tf.Tensor
    b_s: tf.Tensor
    w_hidden: tf.Tensor
    w_context: tf.Tensor


class Advanced(NamedTuple):
    hidden: tf.Tensor  # [rows, U]
    cell: tf.Tensor  # [rows, U]
    alpha: tf.Tensor  # [rows, R]
    gate: tf.Tensor  # [rows, 1]
    # The gradient needs the rest.
    threshold: tf.Tensor  # [rows, D]
    context: tf.Tensor  # [rows, D], or [rows, 4U] from `values`
    gates: tf.Tensor  # [rows, 4U]


class Branch:
    def __init__(
        self,
        owner: Network,
        name: str,
        width: int,
        units: int,
        embedding: int,
        *,
        projection: int | None,
        gate: bool,
        below: int = 0,
    ) -> None:
        """`below` is the width of the global state that the local LSTM also reads."""
        self.units, self.gated = units, gate
        self.projection = None
        if projection:
            self.projection = (
                owner.matrix(f"{name}/input/w", width, projection),
                owner.bias(f"{name}/input/b", projection),
            )
        self.width = width = projection or width
        self.initial = [
            (owner.matrix(f"{name}/initial/w_{part}", width, units), owner.bias(f"{name}/initial/b_{part}", units))
            for part in "hc"
        ]
        self.w_f = owner.matrix(f"{name}/attention/w_f", width, width)
        # The authors' one kernel over [word; context; global state; h], kept in blocks so none is sliced out.
        height = embedding + width + below + units
        self.word = (
            owner.matrix(f"{name}/lstm/w_word", embedding, 4 * units, height),
            owner.bias(f"{name}/lstm/b", 4 * units),
        )
        self.w_below = owner.matrix(f"{name}/lstm/w_global", below, 4 * units, height) if below else None
        self.recurrent = Recurrent(
            w_a=owner.matrix(f"{name}/attention/w_a", units, width),
            b_a=owner.bias(f"{name}/attention/b_a", width),
            w_att=owner.matrix(f"{name}/attention/w_att", width, 1),
            w_s=owner.matrix(f"{name}/gate/w_s", units, 1) if gate else None,
            b_s=owner.bias(f"{name}/gate/b_s", 1) if gate else None,
            w_hidden=owner.matrix(f"{name}/lstm/w_hidden", units, 4 * units, height),
            w_context=owner.matrix(f"{name}/lstm/w_context", width, 4 * units, height),
        )

    def encode(self, features: tf.Tensor) -> BranchMemory:
        mask = region_mask(features)
        if self.projection:
            features = tf.nn.relu(dense(features, *self.projection))
        mean = region_mean(features, mask)
        hidden, cell = (tf.tanh(dense(mean, *layer)) for layer in self.initial)
        return BranchMemory(features, mask, dense(features, self.w_f), hidden, cell)

    def specialize(self, memory: BranchMemory, steps: float) -> BranchMemory:
        """Projects the regions if that takes fewer multiplications than projecting `steps` contexts."""
        regions, gates = memory.features.shape[1], 4 * self.units
        if regions is None or memory.values is not None:
            return memory
        if regions * (self.width + steps) * gates >= steps * (regions + gates) * self.width:
            return memory
        return memory._replace(values=dense(memory.features, self.recurrent.w_context))


class Stepper:
    """A branch's step, for one batch of images."""

    def __init__(self, weights: Recurrent, memory: BranchMemory) -> None:
        self.weights, self.memory = weights, memory
        self.query, self.recur = LoopKernel(weights.w_a), LoopKernel(weights.w_hidden)
        self.admit = LoopKernel(weights.w_context) if memory.values is None else lambda context: context

    def __call__(self, hidden: tf.Tensor, cell: tf.Tensor, inputs: tf.Tensor, rows: Rows) -> Advanced:
        """One step. `inputs` `[rows, 4U]` is the part of the LSTM's gates that the recurrence does not touch."""
        weights, memory = self.weights, self.memory
        threshold = -weights.b_a - self.query(hidden)
        if weights.w_s is None:
            gate = tf.ones_like(hidden[:, :1])
        else:
            gate = tf.sigmoid(tf.matmul(hidden, weights.w_s) + weights.b_s)

        def attend(
            keys: tf.Tensor, values: tf.Tensor, mask: tf.Tensor, threshold: tf.Tensor, gate: tf.Tensor
        ) -> tuple[tf.Tensor, tf.Tensor]:
            alpha = masked_softmax(relu_attention.scores(keys, threshold, weights.w_att), mask[:, None])
            return alpha, tf.matmul(alpha * gate, values)

        values = memory.features if memory.values is None else memory.values
        alpha, context = rows.per_image(attend, [memory.keys, values, memory.mask], [threshold, gate])
        gates = inputs + self.recur(hidden) + self.admit(context)
        return Advanced(*lstm_cell(gates, cell), alpha, gate, threshold, context, gates)
