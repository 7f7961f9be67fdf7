"""The generator of Yan et al., equations 1 to 4, and its two one-branch ablations.

This file and the layers that it uses are the model's definition. Edit or subclass them freely: `fused.py`
is used only while it gives the same results. docs/research/yan.md says where the authors' code and paper differ.
"""

from typing import Any, Literal

import tensorflow as tf

from hierattn import layers
from hierattn.layers.core import Layer
from hierattn.layers.masking import standardized
from hierattn.models.base import CaptionModel, Tensors
from hierattn.models.yan.fused import FusedHierarchical

Memory = dict[str, Tensors]
State = dict[str, tuple[tf.Tensor, tf.Tensor]]


class AttentionLSTM(Layer):
    """One branch: an LSTM that attends to a set of regions before each word."""

    def __init__(self, units: int, feature_width: int, projection: int | None, gate: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.projection = layers.Affine(projection, name="input") if projection else None
        self.initial = layers.InitialState(units, name="initial")
        self.attention = layers.ReluAttention(projection or feature_width, name="attention")
        self.gate = layers.Affine(1, "w_s", "b_s", name="gate") if gate else None
        self.lstm = layers.LSTMCell(units, name="lstm")

    def encode(self, features: tf.Tensor) -> Tensors:
        mask = layers.region_mask(features)  # [B, R]
        if self.projection is not None:
            features = tf.nn.relu(self.projection(features))  # [B, R, D]
        hidden, cell = self.initial(layers.region_mean(features, mask))  # Eq. 2a. [B, U]
        return {"features": features, "keys": self.attention.keys(features), "mask": mask, "h": hidden, "c": cell}

    def call(self, inputs: Tensors, memory: Tensors, hidden: tf.Tensor, cell: tf.Tensor) -> Tensors:
        alpha = self.attention(memory["keys"], hidden, memory["mask"])  # Eq. 2b and 2c. [B, S, R]
        context = tf.matmul(alpha, memory["features"])  # Eq. 2d, and eq. 3's sum over objects. [B, S, D]
        # The authors' code scales the context by a gate, as in Show, Attend and Tell.
        gate = tf.ones_like(hidden[..., :1]) if self.gate is None else tf.sigmoid(self.gate(hidden))  # [B, S, 1]
        context = gate * context
        hidden, cell = self.lstm({**inputs, "context": context}, hidden, cell)  # Eq. 1. [B, S, U]
        return {"h": hidden, "c": cell, "context": context, "alpha": alpha, "gate": gate[..., 0]}


class HierarchicalCaptioner(CaptionModel):
    """A global LSTM attends to a grid of features. A local one reads its state, and attends to detected objects."""

    fused_class = FusedHierarchical
    branches: tuple[str, ...] = ("global", "local")
    #: The authors' target for a region's total attention, left over from a 14 x 14 grid and 16 steps.
    attention_target = 16 / 196

    def __init__(
        self,
        embedding: int = 512,
        units: int = 512,
        local_units: int = 1024,
        projection: int | None = None,
        objects: int | None = None,
        dropout: float = 0.5,
        gate: bool = True,
        global_state: Literal["current", "previous"] = "current",
        output: Literal["deep", "linear"] = "deep",
        normalize: bool = False,
        attention_penalty: float = 1.0,
        shuffle_objects: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.objects, self.normalize, self.global_state = objects, normalize, global_state
        self.attention_penalty, self.shuffle_objects = attention_penalty, shuffle_objects
        self.embedding = layers.WordEmbedding(self.words, embedding)
        if "global" in self.branches:
            self.global_branch = AttentionLSTM(units, self.widths["global"], projection, gate, name="global")
        if "local" in self.branches:
            self.local_branch = AttentionLSTM(local_units, self.widths["local"], projection, gate, name="local")
        if output == "deep":
            self.output_layer = layers.DeepOutput(self.words, embedding, dropout, name="output")
        else:
            self.output_layer = layers.LinearOutput(self.words, dropout, name="output")

    def select_regions(self, regions: Tensors) -> Tensors:
        """The best `objects` objects, and every region standardised if `normalize` is set."""
        chosen = {
            name: regions[name][:, : self.objects] if name == "local" else regions[name] for name in self.branches
        }
        # In this control the local branch keeps its capacity, but sees nothing of its own image.
        if self.shuffle_objects and "local" in chosen:
            chosen["local"] = tf.roll(chosen["local"], 1, 0)
        return {name: standardized(x) for name, x in chosen.items()} if self.normalize else chosen

    def encode(self, regions: Tensors, training: bool = False) -> Memory:
        return {name: getattr(self, f"{name}_branch").encode(x) for name, x in self.select_regions(regions).items()}

    def initial_state(self, memory: Memory) -> State:
        return {name: (memory[name]["h"], memory[name]["c"]) for name in self.branches}

    def step(
        self, memory: Memory, state: State, words: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, State, Tensors]:
        word = self.embedding(words)  # [B, S, embedding]
        inputs, now = {"word": word}, {}
        if "global" in self.branches:
            now["global"] = self.global_branch(inputs, memory["global"], *state["global"])  # Eq. 1 and 2.
            # Eq. 3 joins the global state to the local context. The paper takes the previous one, and the code this.
            below = now["global"]["h"] if self.global_state == "current" else state["global"][0]
            inputs = {"word": word, "global": below}
        if "local" in self.branches:
            now["local"] = self.local_branch(inputs, memory["local"], *state["local"])  # Eq. 1 and 3.
        hidden = tf.concat([now[name]["h"] for name in self.branches], -1)  # Eq. 4a.
        context = now[self.branches[-1]]["context"]
        # Eq. 4b. The softmax of eq. 4c is taken by the loss or the decoder.
        logits = self.output_layer({"hidden": hidden, "context": context, "word": word}, training=training)
        attention = {f"{name}_attention": now[name]["alpha"] for name in now}
        attention |= {f"{name}_gate": now[name]["gate"] for name in now}
        return logits, {name: (now[name]["h"], now[name]["c"]) for name in now}, attention

    def penalty(self, memory: Memory, attention: Tensors) -> tf.Tensor | float:
        """The code asks that each grid cell get the same attention in all, over every step, padding included."""
        if "global" not in self.branches:
            return 0.0
        errors = tf.square(self.attention_target - tf.reduce_sum(attention["global_attention"], 2))  # [B, S, R]
        return self.attention_penalty * tf.reduce_sum(errors * memory["global"]["mask"][:, None], 2)


class GlobalCaptioner(HierarchicalCaptioner):
    fused_class = FusedHierarchical
    branches = ("global",)


class LocalCaptioner(HierarchicalCaptioner):
    fused_class = FusedHierarchical
    branches = ("local",)
