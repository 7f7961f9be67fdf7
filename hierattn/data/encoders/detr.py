"""DETR (Carion et al., 2020), for inference: an object is its 256-wide decoder vector."""

import numpy as np
import tensorflow as tf

from hierattn.data.encoders.resnet import ResNet50
from hierattn.data.images.resizing import Squeeze
from hierattn.models.base import Tensors
from hierattn.models.encoder import Encoder, layer_norm, resize, standardize
from hierattn.models.precision import FLOAT32, Precision
from hierattn.system.hub import Weights

WIDTH, HEADS, LAYERS, QUERIES = 256, 8, 6, 100
BACKBONE = "model.backbone.conv_encoder.model."


def sine_positions(cells: int) -> np.ndarray:
    """`[cells * cells, 256]`: the row's code, then the column's."""
    half = WIDTH // 2
    angles = (np.arange(1, cells + 1) / (cells + 1e-6) * 2 * np.pi)[:, None]
    angles = angles / 10000 ** (2 * (np.arange(half) // 2) / half)
    code = np.where(np.arange(half) % 2, np.cos(angles), np.sin(angles))
    return np.concatenate([np.repeat(code, cells, 0), np.tile(code, (cells, 1))], 1).astype(np.float32)


def _is_exact(name: str) -> bool:
    """True for the weights that stay float32.

    In bfloat16 the classes' scores would tie, and the boxes lie on a coarse grid.
    """
    return any(part in name for part in ("norm", "query_position", "class_labels", "bbox_predictor"))


class Detr(Encoder):
    any_batch = True

    def __init__(self, weights: Weights, size: int, objects: int, precision: Precision = FLOAT32) -> None:
        super().__init__()
        self.size, self.objects, self.precision = size, objects, precision
        self.feature_shape = (objects, WIDTH)
        self.squeeze = Squeeze(size)
        self.backbone = ResNet50(weights, prefix=BACKBONE, precision=precision)
        self.parts = {}
        for name, value in weights.items():
            if not name.startswith(BACKBONE):
                if value.ndim > 1 and "query_position" not in name:
                    value = value.reshape(len(value), -1).T
                self.parts[name.removeprefix("model.")] = self.frozen(value, FLOAT32 if _is_exact(name) else precision)

    def dense(self, x: tf.Tensor, name: str) -> tf.Tensor:
        precision = FLOAT32 if _is_exact(name) else self.precision
        return precision.affine(x, self.parts[f"{name}.weight"], self.parts[f"{name}.bias"])

    def norm(self, x: tf.Tensor, name: str) -> tf.Tensor:
        return layer_norm(x, self.parts[f"{name}.weight"], self.parts[f"{name}.bias"], 1e-5)

    def attend(self, x: tf.Tensor, query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, name: str) -> tf.Tensor:
        """One residual attention block. `x` is `[batch * token, 256]`; the others keep the batch."""

        def heads(tokens: tf.Tensor, part: str) -> tf.Tensor:
            projected = self.dense(tf.reshape(tokens, [-1, WIDTH]), f"{name}.{part}_proj")
            return tf.transpose(tf.reshape(projected, [-1, tokens.shape[1], HEADS, WIDTH // HEADS]), [0, 2, 1, 3])

        scores = tf.matmul(heads(query, "q") * (WIDTH // HEADS) ** -0.5, heads(key, "k"), transpose_b=True)
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), heads(value, "v")), [0, 2, 1, 3])
        return self.norm(x + self.dense(tf.reshape(mixed, [-1, WIDTH]), f"{name}.out_proj"), f"{name}_layer_norm")

    def feed_forward(self, x: tf.Tensor, layer: str) -> tf.Tensor:
        hidden = tf.nn.relu(self.dense(x, f"{layer}.fc1"))
        return self.norm(x + self.dense(hidden, f"{layer}.fc2"), f"{layer}.final_layer_norm")

    def queries(self, images: tf.Tensor) -> tf.Tensor:
        maps = self.backbone.feature_map(images)
        cells = maps.shape[1]
        positions = sine_positions(cells)
        x = self.dense(tf.reshape(maps, [-1, 2048]), "input_projection")
        for layer in (f"encoder.layers.{i}" for i in range(LAYERS)):
            tokens = tf.reshape(x, [-1, cells * cells, WIDTH])
            placed = tokens + positions
            x = self.feed_forward(self.attend(x, placed, placed, tokens, f"{layer}.self_attn"), layer)
        memory = tf.reshape(x, [-1, cells * cells, WIDTH])
        slots = self.parts["query_position_embeddings.weight"]
        x = tf.zeros([tf.shape(images)[0] * QUERIES, WIDTH])
        for layer in (f"decoder.layers.{i}" for i in range(LAYERS)):
            tokens = tf.reshape(x, [-1, QUERIES, WIDTH])
            x = self.attend(x, tokens + slots, tokens + slots, tokens, f"{layer}.self_attn")
            tokens = tf.reshape(x, [-1, QUERIES, WIDTH])
            x = self.attend(x, tokens + slots, memory + positions, memory, f"{layer}.encoder_attn")
            x = self.feed_forward(x, layer)
        return self.norm(x, "decoder.layernorm")  # [batch * 100, 256]

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        return standardize(resize(image, (self.size, self.size)))

    def call(self, images: tf.Tensor) -> Tensors:
        x = self.queries(images)
        # The last class means that there is no object.
        classes = tf.nn.softmax(self.dense(x, "class_labels_classifier"))[:, :-1]
        hidden = tf.nn.relu(self.dense(x, "bbox_predictor.layers.0"))
        hidden = tf.nn.relu(self.dense(hidden, "bbox_predictor.layers.1"))
        centre, extent = tf.split(tf.sigmoid(self.dense(hidden, "bbox_predictor.layers.2")), 2, 1)
        boxes = tf.clip_by_value(tf.concat([centre - extent / 2, centre + extent / 2], 1), 0.0, 1.0)
        scores, best = tf.math.top_k(tf.reshape(tf.reduce_max(classes, 1), [-1, QUERIES]), self.objects)
        best += tf.range(tf.shape(best)[0])[:, None] * QUERIES
        return {
            "features": tf.gather(x, best),
            "boxes": tf.gather(boxes, best),
            "scores": scores,
            "labels": tf.gather(tf.argmax(classes, 1, tf.int32), best),
        }
