"""The fused implementation of `model.py`."""

from typing import NamedTuple

import tensorflow as tf

from hierattn.models.base import CaptionModel, Tensors
from hierattn.models.flat import FusedCaptioner, TeacherForced
from hierattn.models.fused_ops import LoopKernel, dense, matmul, project_words
from hierattn.models.ops import take
from hierattn.models.packing import Packing, forcing_inputs
from hierattn.models.rows import Rows
from hierattn.models.weights import variables
from hierattn.models.yan.fused_branch import Branch, BranchMemory, Stepper
from hierattn.models.yan.fused_gradient import token_grid, unroll

#: About the mean length of a caption, for choosing between two ways to compute one product.
TYPICAL_LENGTH = 12

State = dict[str, tuple[tf.Tensor, tf.Tensor]]


class Memory(NamedTuple):
    branches: dict[str, BranchMemory]
    steppers: dict[str, Stepper]
    from_global: LoopKernel | None
    outputs: tf.Tensor | None = None  # [B, R, embedding]: the top branch's features times W_ctx2out
    tables: list[tf.Tensor] | None = None  # [V, 4U] for each branch: every word's share of the gates


class FusedHierarchical(FusedCaptioner):
    def __init__(self, model: CaptionModel) -> None:
        super().__init__(model)
        w = variables(model)
        self.top, self.embedding, self.rate = self.branches[-1], w["embedding"], model.output_layer.dropout.rate
        self.lstms = {name: Branch(w, name) for name in self.branches}
        self.deep = "output/w_dh" in w
        self.w_dh, self.b_dh, self.w_ctx2out, self.w_out, self.b_out = (
            w.get(f"output/{name}") for name in ("w_dh", "b_dh", "w_ctx2out", "w_out", "b_out")
        )

    def encode(self, regions: Tensors, training: bool = False) -> Memory:
        features = self.model.select_regions(regions)
        branches = {name: self.lstms[name].encode(features[name]) for name in self.branches}
        w_global = self.lstms[self.top].w_global
        return Memory(branches, self._steppers(branches), None if w_global is None else LoopKernel(w_global))

    def _steppers(self, branches: dict[str, BranchMemory]) -> dict[str, Stepper]:
        return {name: Stepper(self.lstms[name].recurrent, memory) for name, memory in branches.items()}

    def specialize(self, memory: Memory, steps: int) -> Memory:
        branches = {name: self.lstms[name].specialize(memory.branches[name], steps) for name in self.branches}
        tables = None
        if steps * 32 >= self.words:  # A batch of 32 then looks up more words than the vocabulary has.
            tables = [dense(self.embedding, *self.lstms[name].word) for name in self.branches]
        return self._project_outputs(memory, steps)._replace(
            branches=branches, steppers=self._steppers(branches), tables=tables
        )

    def _project_outputs(self, memory: Memory, steps: float) -> Memory:
        features = memory.branches[self.top].features
        if self.deep and memory.outputs is None and steps > (features.shape[1] or steps):
            return memory._replace(outputs=dense(features, self.w_ctx2out))
        return memory

    def initial_state(self, memory: Memory, rows: Rows) -> State:
        return {name: (take(m.hidden, rows.image), take(m.cell, rows.image)) for name, m in memory.branches.items()}

    def step(self, memory: Memory, state: State, words: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        if memory.tables is None or words.dtype.is_floating:
            inputs = project_words(words, self.embedding, *(self.lstms[name].word for name in self.branches))
        else:
            inputs = [tf.gather(table, words) for table in memory.tables]
        after: State = {}
        attention: Tensors = {}
        for name, gates in zip(self.branches, inputs, strict=True):
            if after and memory.from_global:
                below = after if self.model.global_state == "current" else state
                gates += memory.from_global(below["global"][0])
            result = memory.steppers[name](*state[name], gates, rows)
            after[name] = (result.hidden, result.cell)
            attention |= {f"{name}_attention": result.alpha, f"{name}_gate": result.gate[:, 0]}
        hidden = [after[name][0] for name in self.branches]
        return self._logits(memory, hidden, result.alpha * result.gate, words, rows, None), after, attention

    def _logits(
        self,
        memory: Memory,
        hidden: list[tf.Tensor],
        mixture: tf.Tensor,
        words: tf.Tensor,
        rows: Rows,
        seed: tf.Tensor | None,
    ) -> tf.Tensor:
        """`mixture` `[rows, R]` is the top branch's attention times its gate."""
        x = self.dropout(tf.concat(hidden, 1), self.rate, seed, 0)
        if self.deep:
            values = memory.branches[self.top].features if memory.outputs is None else memory.outputs
            (context,) = rows.per_image(lambda values, weights: [tf.matmul(weights, values)], [values], [mixture])
            if memory.outputs is None:
                context = matmul(context, self.w_ctx2out)
            word = matmul(words, self.embedding) if words.dtype.is_floating else take(self.embedding, words)
            x = self.dropout(tf.tanh(dense(x, self.w_dh, self.b_dh) + context + word), self.rate, seed, 1)
        return dense(x, self.w_out, self.b_out)

    def teacher_force(
        self, memory: Memory, captions: tf.Tensor, seed: tf.Tensor | None = None, penalize: bool = False
    ) -> TeacherForced:
        previous, packing, rows = forcing_inputs(captions)
        real = tf.minimum(packing.lengths, 1)
        penalty = tf.zeros(tf.shape(real))
        # Backward, a projected region costs one more product and a projected context two.
        cost = 1.5 * (captions.shape[1] or 1)
        hidden: list[tf.Tensor] = []
        # The global branch never reads the local one, so each runs through all its steps in turn.
        for name in self.branches:
            branch, own, steps = self.lstms[name], packing, TYPICAL_LENGTH
            if penalized := penalize and name == "global" and self.model.attention_penalty > 0:
                # The authors' penalty sums attention over the padding too.
                own, steps = Packing(real * packing.max_steps, packing.max_steps), captions.shape[2] or steps
            (inputs,) = project_words(own.pack(previous), self.embedding, branch.word)
            if hidden:
                inputs += matmul(self._global_state(memory, hidden[0], packing, rows), branch.w_global)
            outputs = unroll(
                branch.recurrent, branch.specialize(memory.branches[name], cost * steps), inputs, own, rows
            )
            if penalized:
                totals = tf.math.unsorted_segment_sum(outputs[1], own.row, tf.size(real))  # [rows, R]
                errors = tf.square(self.model.attention_target - totals) * tf.gather(
                    memory.branches[name].mask, rows.image
                )
                penalty = self.model.attention_penalty * tf.reduce_sum(errors, 1) * tf.cast(real, tf.float32)
                real_steps = own.position(packing.row, packing.step)
                outputs = tuple(take(x, real_steps) for x in outputs)
            hidden.append(outputs[0])
        memory = self._project_outputs(memory, cost * TYPICAL_LENGTH)
        logits = self._logits(
            memory, hidden, outputs[1] * outputs[2], packing.pack(previous), token_grid(packing, rows), seed
        )
        return TeacherForced(logits, packing.index, penalty)

    def _global_state(self, memory: Memory, hidden: tf.Tensor, packing: Packing, rows: Rows) -> tf.Tensor:
        if self.model.global_state == "current":
            return hidden
        first = take(memory.branches["global"].hidden, rows.image)
        return packing.pack(tf.concat([first[:, None], packing.unpack(hidden)[:, :-1]], 1))
