"""DINOv2 (Oquab et al., 2023), for inference: a cell is the mean of 2 x 2 patches, joined to the class token."""

import numpy as np
import tensorflow as tf

from hierattn.data.images.resizing import Squeeze
from hierattn.models.base import Tensors
from hierattn.models.encoder import Encoder, layer_norm, resize, standardize
from hierattn.models.precision import FLOAT32, Precision
from hierattn.system.hub import Weights

PATCH, HEAD_WIDTH = 14, 64


def bicubic(source: int, target: int) -> np.ndarray:
    """`[target, source]`: PyTorch's bicubic resampling of one axis. TensorFlow's has another kernel."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    x, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4))
    matrix = np.zeros((target, source))
    np.add.at(matrix, (np.arange(target)[:, None], taps.clip(0, source - 1)), weights)
    return matrix


class DinoV2(Encoder):
    any_batch = True

    def __init__(self, weights: Weights, grid: int, precision: Precision = FLOAT32) -> None:
        super().__init__()
        self.precision = precision
        positions = weights["embeddings.position_embeddings"][0]
        self.grid, self.side, self.width = grid, 2 * grid, positions.shape[1]
        self.feature_shape = (grid * grid, 2 * self.width)
        self.squeeze = Squeeze(PATCH * self.side)
        trained = round((len(positions) - 1) ** 0.5)
        scale = bicubic(trained, self.side)
        places = np.einsum("yi,xj,ijd->yxd", scale, scale, positions[1:].reshape(trained, trained, -1), optimize=True)
        self.patch = self.frozen(weights["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0))
        self.places = self.frozen(places + weights["embeddings.patch_embeddings.projection.bias"])
        self.first = self.frozen(weights["embeddings.cls_token"] + positions[0])
        self.depth = sum(name.endswith("norm1.weight") for name in weights)
        self.parts = {"norm": [self.frozen(weights[f"layernorm.{part}"]) for part in ("weight", "bias")]}
        for layer in range(self.depth):
            own = {name.removeprefix(f"encoder.layer.{layer}."): value for name, value in weights.items()}
            # Each block's constant scales fold into its products.
            for name, source, factor in (
                ("norm1", "norm1", 1.0),
                ("query", "attention.attention.query", HEAD_WIDTH**-0.5),
                ("key", "attention.attention.key", 1.0),
                ("value", "attention.attention.value", 1.0),
                ("mix", "attention.output.dense", own["layer_scale1.lambda1"]),
                ("norm2", "norm2", 1.0),
                ("up", "mlp.fc1", 1.0),
                ("down", "mlp.fc2", own["layer_scale2.lambda1"]),
            ):
                self.parts[f"{layer}/{name}"] = [
                    self.frozen(own[f"{source}.{part}"].T * factor, FLOAT32 if "norm" in name else precision)
                    for part in ("weight", "bias")
                ]

    def norm(self, x: tf.Tensor, name: str) -> tf.Tensor:
        scale, bias = self.parts[name]
        return layer_norm(x, scale, bias, 1e-6)

    def heads(self, x: tf.Tensor, name: str) -> tf.Tensor:
        shape = [-1, 1 + self.side**2, self.width // HEAD_WIDTH, HEAD_WIDTH]
        return tf.transpose(tf.reshape(self.precision.affine(x, *self.parts[name]), shape), [0, 2, 1, 3])

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        return standardize(resize(image, (PATCH * self.side, PATCH * self.side)))

    def call(self, images: tf.Tensor) -> Tensors:
        parts, cells, affine = self.parts, self.grid**2, self.precision.affine
        patches = tf.reshape(
            tf.nn.conv2d(images, self.patch, PATCH, "VALID") + self.places, [-1, 4 * cells, self.width]
        )
        x = tf.concat([tf.tile(self.first, [tf.shape(images)[0], 1, 1]), patches], 1)
        x = tf.reshape(x, [-1, self.width])  # [batch * token, width]
        for layer in range(self.depth):
            y = self.norm(x, f"{layer}/norm1")
            query, key, value = (self.heads(y, f"{layer}/{name}") for name in ("query", "key", "value"))
            y = tf.matmul(tf.nn.softmax(tf.matmul(query, key, transpose_b=True)), value)
            x += affine(tf.reshape(tf.transpose(y, [0, 2, 1, 3]), [-1, self.width]), *parts[f"{layer}/mix"])
            y = affine(self.norm(x, f"{layer}/norm2"), *parts[f"{layer}/up"])
            x += affine(tf.nn.gelu(y), *parts[f"{layer}/down"])
        x = tf.reshape(self.norm(x, "norm"), [-1, 1 + 4 * cells, self.width])
        pooled = tf.nn.avg_pool2d(tf.reshape(x[:, 1:], [-1, self.side, self.side, self.width]), 2, 2, "VALID")
        return {
            "features": tf.concat([tf.reshape(pooled, [-1, cells, self.width]), tf.tile(x[:, :1], [1, cells, 1])], 2)
        }
