"""The generator of Yan et al. (eq. 1-4, in the form of the authors' code), and its one-branch ablations."""

from typing import NamedTuple

import tensorflow as tf

from hierattn.config.schema import Model
from hierattn.models.branch import Branch, BranchMemory, Stepper
from hierattn.models.branch_unroll import token_grid, unroll
from hierattn.models.interface import CaptionModel, Dimensions, Forced, forcing_inputs
from hierattn.models.network import Tensors
from hierattn.models.ops import LoopKernel, dense, dropout, matmul, project_words, standardized, take
from hierattn.models.packing import Packing
from hierattn.models.rows import Rows

#: The authors' target for a region's total attention, left over from a 14 x 14 grid and 16 steps.
ATTENTION_TARGET = 16 / 196
#: About the mean length of a caption, for choosing between equal forms of a product.
TYPICAL_LENGTH = 12

State = dict[str, tuple[tf.Tensor, tf.Tensor]]


class Memory(NamedTuple):
    branches: dict[str, BranchMemory]
    steppers: dict[str, Stepper]
    from_global: LoopKernel | None
    outputs: tf.Tensor | None = None  # [B, R, embedding]: the top branch's features times W_ctx2out
    tables: list[tf.Tensor] | None = None  # [V, 4U] for each branch: every word's share of the gates


class HierarchicalCaptioner(CaptionModel):
    def __init__(self, config: Model, dimensions: Dimensions, seed: int = 0) -> None:
        super().__init__(dimensions, seed)
        self.settings = config
        self.branches = config.branches
        self.top = self.branches[-1]
        self.embedding = self.uniform("embedding", (self.words, config.embedding), 1.0)
        self.lstms: dict[str, Branch] = {}
        units = 0
        for name in self.branches:
            self.lstms[name] = Branch(
                self,
                name,
                dimensions.widths[name],
                config.units if name == "global" else config.local_units,
                config.embedding,
                projection=config.projection,
                gate=config.gate,
                below=units,
            )
            units += self.lstms[name].units
        self.deep = config.output == "deep"
        if self.deep:
            self.w_dh = self.matrix("output/w_dh", units, config.embedding)
            self.b_dh = self.bias("output/b_dh", config.embedding)
            self.w_ctx2out = self.matrix("output/w_ctx2out", self.lstms[self.top].width, config.embedding)
        self.w_out = self.matrix("output/w_out", config.embedding if self.deep else units, self.words)
        self.b_out = self.bias("output/b_out", self.words)

    def encode(self, regions: Tensors) -> Memory:
        features = dict(regions)
        if "local" in self.branches and self.settings.objects:
            features["local"] = features["local"][:, : self.settings.objects]
        if self.settings.normalize:
            features = {name: standardized(features[name]) for name in self.branches}
        branches = {name: self.lstms[name].encode(features[name]) for name in self.branches}
        w_below = self.lstms[self.top].w_below
        return Memory(branches, self._steppers(branches), None if w_below is None else LoopKernel(w_below))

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
                below = after if self.settings.global_state == "current" else state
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
        x = dropout(tf.concat(hidden, 1), self.settings.dropout, seed, 0)
        if self.deep:
            values = memory.branches[self.top].features if memory.outputs is None else memory.outputs
            (context,) = rows.per_image(lambda values, weights: [tf.matmul(weights, values)], [values], [mixture])
            if memory.outputs is None:
                context = matmul(context, self.w_ctx2out)
            word = matmul(words, self.embedding) if words.dtype.is_floating else take(self.embedding, words)
            x = dropout(tf.tanh(dense(x, self.w_dh, self.b_dh) + context + word), self.settings.dropout, seed, 1)
        return dense(x, self.w_out, self.b_out)

    def teacher_force(
        self, memory: Memory, captions: tf.Tensor, seed: tf.Tensor | None = None, penalize: bool = False
    ) -> Forced:
        previous, packing, rows = forcing_inputs(captions)
        real = tf.minimum(packing.lengths, 1)
        penalty = tf.zeros(tf.shape(real))
        # Backward, a projected region costs one more product and a projected context two.
        width = 1.5 * (captions.shape[1] or 1)
        hidden: list[tf.Tensor] = []
        # The global branch never reads the local one, so each runs through all its steps in turn.
        for name in self.branches:
            branch, own, steps = self.lstms[name], packing, TYPICAL_LENGTH
            if penalized := penalize and name == "global" and self.settings.attention_penalty > 0:
                # The authors' penalty sums attention over the padding too.
                own, steps = Packing(real * packing.width, packing.width), captions.shape[2] or steps
            (inputs,) = project_words(own.pack(previous), self.embedding, branch.word)
            if hidden:
                inputs += matmul(self._global_state(memory, hidden[0], packing, rows), branch.w_below)
            outputs = unroll(
                branch.recurrent, branch.specialize(memory.branches[name], width * steps), inputs, own, rows
            )
            if penalized:
                totals = tf.math.unsorted_segment_sum(outputs[1], own.row, tf.size(real))  # [rows, R]
                errors = tf.square(ATTENTION_TARGET - totals) * tf.gather(memory.branches[name].mask, rows.image)
                penalty = self.settings.attention_penalty * tf.reduce_sum(errors, 1) * tf.cast(real, tf.float32)
                real_steps = own.position(packing.row, packing.step)
                outputs = tuple(take(x, real_steps) for x in outputs)
            hidden.append(outputs[0])
        memory = self._project_outputs(memory, width * TYPICAL_LENGTH)
        logits = self._logits(
            memory, hidden, outputs[1] * outputs[2], packing.pack(previous), token_grid(packing, rows), seed
        )
        return Forced(logits, packing, penalty)

    def _global_state(self, memory: Memory, hidden: tf.Tensor, packing: Packing, rows: Rows) -> tf.Tensor:
        if self.settings.global_state == "current":
            return hidden
        first = take(memory.branches["global"].hidden, rows.image)
        return packing.pack(tf.concat([first[:, None], packing.unpack(hidden)[:, :-1]], 1))
