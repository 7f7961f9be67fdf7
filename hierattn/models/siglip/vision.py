"""SigLIP's image encoder (Zhai et al., 2023), for inference. Its vectors were trained to match captions."""

import numpy as np
import tensorflow as tf

from hierattn.data.images.resizing import Squeeze
from hierattn.layers.masking import standardized
from hierattn.models.base import Tensors
from hierattn.models.precision import FLOAT32, Precision
from hierattn.models.siglip.transformer import EPSILON, HEAD_WIDTH, PERCEPTRON, NamedArrays, Part, Transformer, depth_of
from hierattn.system.errors import UserError


class Tower(Transformer):
    """The transformer over patches. SmolVLM has one of the same architecture."""

    #: The filter of `tf.image.resize` that matches the checkpoint's processor.
    resampling: str

    def __init__(self, weights: NamedArrays, depth: int, heads: int, epsilon: float, precision: Precision) -> None:
        super().__init__(weights, depth, heads, epsilon, precision)
        kernel = weights["embeddings.patch_embedding.weight"].transpose(2, 3, 1, 0)
        self.patch = self.frozen(kernel.reshape(-1, self.units))
        self.patch_bias = self.frozen(weights["embeddings.patch_embedding.bias"])
        self.side = round(self.places.shape[0] ** 0.5)
        self.patch_size = kernel.shape[0]
        self.size = self.side * self.patch_size
        self.squeeze = Squeeze(self.size, self.resampling.rstrip("3"), (0.5,) * 3, (0.5,) * 3, rounded=True)
        self.last_norm = self.part(weights, "post_layernorm")
        self._traced_block = tf.function(self.block, autograph=False)  # All the layers share one trace.

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        """Squeezed to a square, with values from -1 to 1."""
        resized = tf.image.resize(image, (self.size, self.size), self.resampling, antialias=True)
        return tf.clip_by_value(tf.round(resized), 0, 255) / 127.5 - 1

    def attend(self, query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, queries: int) -> tf.Tensor:
        """A picture has `queries` rows in `query`, and a row for each patch in `key` and `value`."""
        matmul, by_head, width = self.precision.matmul, self.by_head, self.units // self.heads
        scores = matmul(by_head(query, queries), by_head(key, self.side**2), transpose_b=True) * width**-0.5
        mixed = matmul(tf.nn.softmax(scores), by_head(value, self.side**2))
        return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, self.units])

    def block(self, x: tf.Tensor, norm: Part, query: Part, key: Part, value: Part, mix: Part, *rest: Part) -> tf.Tensor:
        y = self.norm(x, norm)
        y = self.attend(self.dense(y, query), self.dense(y, key), self.dense(y, value), self.side**2)
        return self.perceptron(x + self.dense(y, mix), *rest)

    def patches(self, images: tf.Tensor) -> tf.Tensor:
        """`[batch * patch, units]`."""
        squares = tf.reshape(images, [-1, self.patch_size, self.side, 3 * self.patch_size])
        x = tf.reshape(tf.transpose(squares, [0, 2, 1, 3]), [-1, 3 * self.patch_size**2])
        x = x @ self.patch + self.patch_bias  # The patches do not overlap, so their convolution is one product.
        x = tf.reshape(tf.reshape(x, [-1, self.side**2, self.units]) + self.places, [-1, self.units])
        for parts in self.blocks:
            x = self._traced_block(x, *([weight.value() for weight in part] for part in parts))
        return self.norm(x, self.last_norm)


class ImageTower(Tower):
    """A picture's one region is its unit vector, whose product with a text's vector is their cosine."""

    any_batch, resampling = True, "bicubic"

    def __init__(self, checkpoint: NamedArrays, precision: Precision = FLOAT32) -> None:
        prefix = "vision_model."
        weights = {name.removeprefix(prefix): checkpoint[name] for name in checkpoint if name.startswith(prefix)}
        probe = weights["head.probe"][0]
        super().__init__(weights, depth_of(weights), probe.shape[1] // HEAD_WIDTH, EPSILON, precision)
        self.feature_shape = (1, self.units)
        for kind in ("weight", "bias"):
            thirds = np.split(weights[f"head.attention.in_proj_{kind}"], 3)
            weights |= {f"head.{name}.{kind}": third for name, third in zip("qkv", thirds, strict=True)}
        self.query = self.frozen(probe @ weights["head.q.weight"].T + weights["head.q.bias"])
        names = "k", "v", "attention.out_proj", "layernorm", *PERCEPTRON
        self.pooling = [self.part(weights, f"head.{name}") for name in names]

    def pool(self, patches: tf.Tensor) -> tf.Tensor:
        """`[batch, units]`: what a learnt query reads from each picture's patches."""
        key, value, mix, *rest = self.pooling
        queries = tf.tile(self.query, [tf.shape(patches)[0] // self.side**2, 1])
        whole = self.attend(queries, self.dense(patches, key), self.dense(patches, value), 1)
        return self.perceptron(self.dense(whole, mix), *rest)

    def call(self, images: tf.Tensor) -> Tensors:
        return {"features": tf.math.l2_normalize(self.pool(self.patches(images)), 1)[:, None]}


class Siglip(ImageTower):
    """A grid for captioners. A cell is the mean of its patches, joined to the picture's vector."""

    def __init__(self, checkpoint: NamedArrays, grid: int, precision: Precision = FLOAT32) -> None:
        super().__init__(checkpoint, precision)
        if self.side % grid:
            raise UserError(f"data.global_encoder.grid must divide {self.side}, the patches on a side in siglip")
        self.grid, self.feature_shape = grid, (grid * grid, 2 * self.units)

    def call(self, images: tf.Tensor) -> Tensors:
        x, span, cells = self.patches(images), self.side // self.grid, self.grid**2
        means = tf.nn.avg_pool2d(tf.reshape(x, [-1, self.side, self.side, self.units]), span, span, "VALID")
        # As they come, the patches' values are three times as large as the picture's.
        means, whole = standardized(tf.reshape(means, [-1, cells, self.units])), standardized(self.pool(x))
        return {"features": tf.concat([means, tf.tile(whole[:, None], [1, cells, 1])], 2)}
