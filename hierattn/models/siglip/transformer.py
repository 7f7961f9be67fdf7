"""The frozen transformer that SigLIP's two towers share. Its activations are flat: `[batch * token, units]`."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np
import tensorflow as tf

from hierattn.models.encoder import Encoder, layer_norm
from hierattn.models.precision import FLOAT32, Precision

HEAD_WIDTH, EPSILON = 64, 1e-6
PERCEPTRON = ("mlp.fc1", "mlp.fc2")
BLOCK = ("layer_norm1", *(f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")), "layer_norm2", *PERCEPTRON)
#: A weight and its bias.
Part = list[tf.Tensor]


class NamedArrays(Protocol):
    def __getitem__(self, name: str, /) -> np.ndarray: ...

    def __iter__(self) -> Iterator[str]: ...


def depth_of(names: Iterable[str]) -> int:
    return sum(name.endswith("layer_norm1.weight") for name in names)


class Transformer(Encoder):
    def __init__(self, weights: NamedArrays, depth: int, heads: int, epsilon: float, precision: Precision) -> None:
        super().__init__()
        self.heads, self.epsilon, self.precision = heads, epsilon, precision
        self.places = self.frozen(weights["embeddings.position_embedding.weight"])
        self.units = self.places.shape[1]
        self.blocks = [[self.part(weights, f"encoder.layers.{n}.{name}") for name in BLOCK] for n in range(depth)]

    def part(self, weights: NamedArrays, name: str) -> Part:
        precision = FLOAT32 if "norm" in name else self.precision
        return [self.frozen(weights[f"{name}.{kind}"], precision) for kind in ("weight", "bias")]

    def norm(self, x: tf.Tensor, part: Part) -> tf.Tensor:
        return layer_norm(x, part[0], part[1], self.epsilon)

    def dense(self, x: tf.Tensor, part: Part) -> tf.Tensor:
        return self.precision.affine(x, part[0], part[1], transpose_b=True)

    def by_head(self, x: tf.Tensor, tokens: int) -> tf.Tensor:
        """From `[batch * token, units]` to `[batch, head, token, width]`."""
        return tf.transpose(tf.reshape(x, [-1, tokens, self.heads, self.units // self.heads]), [0, 2, 1, 3])

    def perceptron(self, x: tf.Tensor, norm: Part, up: Part, down: Part) -> tf.Tensor:
        return x + self.dense(tf.nn.gelu(self.dense(self.norm(x, norm), up), approximate=True), down)
