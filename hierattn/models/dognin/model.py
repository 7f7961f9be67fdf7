"""The four captioners that Dognin et al. compare. The paper has no equations; these follow its fig. 1 and sources.

This file and the layers that it uses are their definition. `fused.py` is used only while it gives the same results.
"""

from typing import Any

import tensorflow as tf

from hierattn import layers
from hierattn.layers.masking import mean_weights
from hierattn.models.base import CaptionModel, Tensors
from hierattn.models.dognin.fused import FusedAtt2All, FusedContextAware, FusedNonAttentional, FusedSentinel

State = tuple[tf.Tensor, ...]
Step = tuple[tf.Tensor, State, Tensors]


class GridCaptioner(CaptionModel):
    """One LSTM over the global regions, which starts from zeros."""

    def __init__(self, embedding: int = 512, units: int = 512, dropout: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.embedding = layers.WordEmbedding(self.words, embedding)
        self.output_layer = layers.LinearOutput(self.words, dropout, name="output")

    def initial_state(self, memory: Tensors) -> State:
        zeros = tf.zeros([tf.shape(memory["mask"])[0], self.units])
        return zeros, zeros


class NonAttentionalCaptioner(GridCaptioner):
    """Reads the mean region at every step, so the attention that it reports is even."""

    fused_class = FusedNonAttentional

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean = layers.Affine(self.units, name="mean")
        self.lstm = layers.LSTMCell(self.units, name="lstm")

    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        mask = layers.region_mask(regions["global"])
        return {"mask": mask, "mean": tf.nn.relu(self.mean(layers.region_mean(regions["global"], mask)))}

    def step(self, memory: Tensors, state: State, words: tf.Tensor, training: bool = False) -> Step:
        hidden, cell = self.lstm({"word": self.embedding(words), "context": memory["mean"][:, None]}, *state)
        even = mean_weights(memory["mask"])[:, None] * tf.ones_like(hidden[..., :1])  # [B, S, R]
        return self.output_layer({"hidden": hidden}, training=training), (hidden, cell), {"global_attention": even}


class Att2AllCaptioner(GridCaptioner):
    """Rennie et al.: the attended feature feeds every gate and the output."""

    fused_class = FusedAtt2All

    def __init__(self, projection: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.projection = layers.Affine(projection, name="input") if projection else None
        self.attention = layers.TanhAttention(self.units, name="attention")
        self.lstm = layers.MaxoutLSTMCell(self.units, name="lstm")

    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        features = regions["global"]
        values = features if self.projection is None else tf.nn.relu(self.projection(features))  # [B, R, D]
        return {"mask": layers.region_mask(features), "values": values, "keys": self.attention.keys(values)}

    def step(self, memory: Tensors, state: State, words: tf.Tensor, training: bool = False) -> Step:
        alpha = self.attention(memory["keys"], state[0], memory["mask"])  # From the previous h. [B, S, R]
        context = tf.matmul(alpha, memory["values"])  # [B, S, D]
        hidden, cell = self.lstm({"word": self.embedding(words), "context": context}, *state)
        logits = self.output_layer({"hidden": tf.concat([hidden, context], -1)}, training=training)
        return logits, (hidden, cell), {"global_attention": alpha}


class SentinelCaptioner(GridCaptioner):
    """Lu et al.: the LSTM reads the mean region, and then attends to the regions or to its own sentinel."""

    fused_class: Any = FusedSentinel

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.projection = layers.Affine(self.units, name="input")
        self.mean = layers.Affine(self.units, name="mean")
        self.attention = layers.SentinelAttention(self.units, name="attention")
        self.lstm = layers.SentinelLSTMCell(self.units, name="lstm")

    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        features, mask = regions["global"], layers.region_mask(regions["global"])
        values = tf.nn.relu(self.projection(features))  # [B, R, U]
        mean = tf.nn.relu(self.mean(layers.region_mean(features, mask)))  # [B, U]
        return {"mask": mask, "values": values, "keys": self.attention.keys(values), "mean": mean}

    def step(self, memory: Tensors, state: State, words: tf.Tensor, training: bool = False) -> Step:
        logits, (hidden, cell, _), attention = self.attend(memory, (*state, memory["mean"][:, None]), words, training)
        return logits, (hidden, cell), attention

    def attend(self, memory: Tensors, state: State, words: tf.Tensor, training: bool) -> Step:
        """`state` is `h`, `c` and the context for the LSTM to read. The new one has this step's mixture."""
        hidden, cell, context = state
        hidden, cell, sentinel = self.lstm({"word": self.embedding(words), "context": context}, hidden, cell)
        alpha, beta = self.attention(memory["keys"], hidden, memory["mask"], sentinel)  # [B, S, R], [B, S, 1]
        mixture = beta * sentinel + (1 - beta) * tf.matmul(alpha, memory["values"])  # [B, S, U]
        logits = self.output_layer({"hidden": mixture + hidden}, training=training)
        return logits, (hidden, cell, mixture), {"global_attention": alpha, "sentinel": beta[..., 0]}


class ContextAwareCaptioner(SentinelCaptioner):
    """Fig. 1: the LSTM reads the previous step's mixture of regions and sentinel, in the place of the mean region."""

    fused_class = FusedContextAware

    def initial_state(self, memory: Tensors) -> State:
        return *super().initial_state(memory), memory["mean"]

    def step(self, memory: Tensors, state: State, words: tf.Tensor, training: bool = False) -> Step:
        return self.attend(memory, state, words, training)
