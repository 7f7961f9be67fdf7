"""A branch under teacher forcing, with its gradient written by hand.

Automatic differentiation would store `[rows, R, D]` for every step, and form each weight's gradient
once per step. Here the backward loop carries only what the recurrence needs, and each weight's
gradient is one product over all tokens. Tests compare each with the Keras model's.
"""

from typing import Any

import tensorflow as tf

from hierattn.models.fused_ops import matmul
from hierattn.models.ops import sizes
from hierattn.models.packing import Packing
from hierattn.models.rows import Grid, any_rows
from hierattn.models.yan import fused_attention
from hierattn.models.yan.fused_branch import BranchMemory, RecurrentWeights, Stepper, StepResult


def unroll(
    weights: RecurrentWeights, memory: BranchMemory, inputs: tf.Tensor, packing: Packing, rows: Grid
) -> tuple[tf.Tensor, ...]:
    """From packed `inputs` `[N, 4U]` to packed hidden states `[N, U]`, attention `[N, R]` and gates `[N, 1]`."""
    everything = (weights, memory, inputs)
    present = [x is not None for x in tf.nest.flatten(everything)]

    @tf.custom_gradient
    def run(*tensors: tf.Tensor) -> Any:
        given = iter(tensors)
        weights, memory, inputs = tf.nest.pack_sequence_as(everything, [next(given) if p else None for p in present])
        tape = _forward(weights, memory, inputs, packing, rows)
        outputs = tuple(_joined(array) for array in (tape[0].hidden, tape[0].alpha, tape[0].gate))

        def gradient(*upstream: tf.Tensor) -> list[tf.Tensor | None]:
            upstream = tuple(
                tf.zeros_like(y) if dy is None else tf.ensure_shape(tf.convert_to_tensor(dy), y.shape)
                for y, dy in zip(outputs, upstream, strict=True)
            )
            found = _backward(weights, memory, packing, rows, *tape, *upstream)
            return [d for d, p in zip(tf.nest.flatten(found), present, strict=True) if p]

        return outputs, gradient

    return run(*(tf.convert_to_tensor(x) for x in tf.nest.flatten(everything) if x is not None))


def token_grid(packing: Packing, rows: Grid) -> Grid:
    """Lays the N tokens of all steps beside their images."""
    return Grid(rows.images, rows.sequences * packing.steps, packing.row * packing.steps + packing.step)


def _joined(array: tf.TensorArray) -> tf.Tensor:
    return tf.ensure_shape(array.concat(), array.element_shape)


def _forward(
    weights: RecurrentWeights, memory: BranchMemory, inputs: tf.Tensor, packing: Packing, rows: Grid
) -> tuple[StepResult, list[tf.TensorArray]]:
    """Every step's results, and the `h` and `c` that it started from."""
    pieces, advance = packing.split(inputs), Stepper(weights, memory)
    units, (_, regions, depth) = memory.hidden.shape[1], memory.keys.shape
    depths = StepResult(units, units, regions, 1, depth, depth if memory.values is None else 4 * units, 4 * units)

    def body(step: tf.Tensor, state: list[tf.Tensor], arrays: list[tf.TensorArray]) -> Any:
        count = packing.counts[step]
        before = [x[:count] for x in state]
        after = advance(before[0], before[1], pieces.read(step), rows.select(packing.order[:count]))
        return (
            step + 1,
            [after.hidden, after.cell],
            [a.write(step, x) for a, x in zip(arrays, [*after, *before], strict=True)],
        )

    state = [tf.gather(x, packing.order // rows.sequences) for x in (memory.hidden, memory.cell)]
    arrays = [packing.by_step(size) for size in (*depths, units, units)]
    _, _, arrays = tf.while_loop(
        lambda step, *_: step < packing.steps,
        body,
        (0, state, arrays),
        shape_invariants=(tf.TensorShape([]), any_rows(state), [tf.TensorShape(None)] * len(arrays)),
    )
    return StepResult(*arrays[:-2]), arrays[-2:]


def _cell_gradient(
    gates: tf.Tensor, cell_before: tf.Tensor, cell: tf.Tensor, d_hidden: tf.Tensor, d_cell: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    i, g, f, o = tf.split(gates, 4, 1)
    i, g, f, o = tf.sigmoid(i), tf.tanh(g), tf.sigmoid(f + 1.0), tf.sigmoid(o)
    squashed = tf.tanh(cell)
    d_cell += tf.raw_ops.TanhGrad(y=squashed, dy=d_hidden * o)
    d_gates = [
        tf.raw_ops.SigmoidGrad(y=i, dy=d_cell * g),
        tf.raw_ops.TanhGrad(y=g, dy=d_cell * i),
        tf.raw_ops.SigmoidGrad(y=f, dy=d_cell * cell_before),
        tf.raw_ops.SigmoidGrad(y=o, dy=d_hidden * squashed),
    ]
    return tf.concat(d_gates, 1), d_cell * f


def _backward(
    weights: RecurrentWeights,
    memory: BranchMemory,
    packing: Packing,
    rows: Grid,
    tape: StepResult,
    before: list[tf.TensorArray],
    *upstream: tf.Tensor,
) -> tuple[RecurrentWeights, BranchMemory, tf.Tensor]:
    up_hidden, up_alpha, up_gate = map(packing.split, upstream)
    projected, gated = memory.values is not None, weights.w_s is not None
    values = memory.features if memory.values is None else memory.values
    units, depth, w = memory.hidden.shape[1], memory.keys.shape[2], weights.w_att[:, 0]

    def body(step: tf.Tensor, carried: list[tf.Tensor], by_region: tf.Tensor, arrays: list[tf.TensorArray]) -> Any:
        count = packing.counts[step]
        live = rows.select(packing.order[:count])
        now = StepResult(*(array.read(step) for array in tape))
        d_hidden, d_cell = (tf.pad(x, [[0, count - tf.shape(x)[0]], [0, 0]]) for x in carried)
        d_gates, d_cell = _cell_gradient(
            now.gates, before[1].read(step), now.cell, d_hidden + up_hidden.read(step), d_cell
        )
        d_context = d_gates if projected else matmul(d_gates, weights.w_context, transpose_b=True)
        d_mixture = live.flatten(tf.matmul(live.group(d_context), values, transpose_b=True))  # [rows, R]
        d_alpha = d_mixture * now.gate + up_alpha.read(step)
        d_scores = now.alpha * (d_alpha - tf.reduce_sum(d_alpha * now.alpha, 1, keepdims=True))
        by_row, by_region = fused_attention.backpropagate(
            memory.keys, live.group(now.negated_query), live.group(d_scores), by_region
        )
        by_row = live.flatten(by_row)  # [rows, D]
        d_gate = tf.reduce_sum(d_mixture * now.alpha, 1, keepdims=True) + up_gate.read(step)
        d_gate *= now.gate * (1.0 - now.gate)
        d_hidden = matmul(d_gates, weights.w_hidden, transpose_b=True) + matmul(
            by_row * w, weights.w_a, transpose_b=True
        )
        if gated:
            d_hidden += d_gate * weights.w_s[:, 0]
        arrays = [a.write(step, x) for a, x in zip(arrays, (d_gates, d_context, by_row, d_gate), strict=True)]
        carried = [tf.ensure_shape(x, [None, units]) for x in (d_hidden, d_cell)]
        return step - 1, carried, tf.ensure_shape(by_region, memory.keys.shape), arrays

    carried = [tf.zeros([0, units])] * 2
    arrays = [packing.by_step(size) for size in (4 * units, values.shape[2], depth, 1)]
    _, carried, by_region, arrays = tf.while_loop(
        lambda step, *_: step >= 0,
        body,
        (packing.steps - 1, carried, tf.zeros_like(memory.keys), arrays),
        shape_invariants=(tf.TensorShape([]), any_rows(carried), memory.keys.shape, [tf.TensorShape(None)] * 4),
    )

    d_gates, d_context, by_row, d_gate = map(_joined, arrays)
    hidden, d_query = _joined(before[0]), by_row * w
    # relu(x) is x where it is open, so w_att's gradient follows from the sums already made.
    d_w_att = tf.reduce_sum(by_region * memory.keys, [0, 1]) - tf.reduce_sum(by_row * _joined(tape.negated_query), 0)
    d_weights = RecurrentWeights(
        w_a=matmul(hidden, d_query, transpose_a=True),
        b_a=tf.reduce_sum(d_query, 0),
        w_att=d_w_att[:, None],
        w_s=tf.matmul(hidden, d_gate, transpose_a=True),
        b_s=tf.reduce_sum(d_gate, 0),
        w_hidden=matmul(hidden, d_gates, transpose_a=True),
        w_context=None if projected else matmul(_joined(tape.context), d_gates, transpose_a=True),
    )
    tokens = token_grid(packing, rows)
    mixture = _joined(tape.alpha) * _joined(tape.gate)
    d_values = tf.matmul(tokens.group(mixture), tokens.group(d_gates if projected else d_context), transpose_a=True)
    image = packing.order[: packing.counts[0]] // rows.sequences
    d_hidden, d_cell = (tf.math.unsorted_segment_sum(x, image, sizes(memory.hidden)[0]) for x in carried)
    d_memory = BranchMemory(
        None if projected else d_values, None, by_region * w, d_hidden, d_cell, d_values if projected else None
    )
    return d_weights, d_memory, d_gates
