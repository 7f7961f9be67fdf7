"""SmolVLM's vision tower, which has SigLIP's architecture, and its connector: a photograph as 8 x 8 image tokens."""

import numpy as np
import tensorflow as tf

from hierattn.pretrained import smolvlm
from hierattn.vision.encoder import Encoder, Tensors, affine, layer_norm

PARTS = {
    "norm1": "layer_norm1",
    "query": "self_attn.q_proj",
    "key": "self_attn.k_proj",
    "value": "self_attn.v_proj",
    "mix": "self_attn.out_proj",
    "norm2": "layer_norm2",
    "up": "mlp.fc1",
    "down": "mlp.fc2",
}


def gelu(x: tf.Tensor) -> tf.Tensor:
    """The tanh approximation, written with a sigmoid, which takes fewer passes."""
    return x * tf.sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * tf.square(x)))


class SmolVLMVision(Encoder):
    batched = False  # One picture's 1,024 patches fill the products.

    def __init__(self) -> None:
        super().__init__()
        config, weights = smolvlm.config(), smolvlm.Checkpoint("model.vision_model.")
        vision, self.merged = config["vision_config"], config["scale_factor"]
        self.size, self.patch_size, self.units = vision["image_size"], vision["patch_size"], vision["hidden_size"]
        self.heads, self.epsilon = vision["num_attention_heads"], vision["layer_norm_eps"]
        self.depth, self.side = vision["num_hidden_layers"], self.size // self.patch_size
        self.patch = self.frozen(weights["embeddings.patch_embedding.weight"].transpose(2, 3, 1, 0))
        self.places = self.frozen(
            weights["embeddings.position_embedding.weight"] + weights["embeddings.patch_embedding.bias"]
        )
        self.parts = {"norm": [self.frozen(weights[f"post_layernorm.{part}"]) for part in ("weight", "bias")]}
        for layer in range(self.depth):
            for ours, theirs in PARTS.items():
                scale = np.float32((self.units / self.heads) ** -0.5 if ours == "query" else 1)
                self.parts[f"{layer}/{ours}"] = [
                    self.frozen(weights[f"encoder.layers.{layer}.{theirs}.{part}"].T * scale)
                    for part in ("weight", "bias")
                ]
        self.connector = self.frozen(smolvlm.Checkpoint()["model.connector.modality_projection.proj.weight"].T)
        self.feature_shape = ((self.side // self.merged) ** 2, self.connector.shape[1])

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        """Squeezed to one tile, with values from -1 to 1."""
        resized = tf.image.resize(image, (self.size, self.size), "lanczos3", antialias=True)
        return tf.clip_by_value(tf.round(resized), 0, 255) / 127.5 - 1

    def norm(self, x: tf.Tensor, name: str) -> tf.Tensor:
        scale, bias = self.parts[name]
        return layer_norm(x, scale, bias, self.epsilon)

    def attend(self, x: tf.Tensor, layer: int) -> tf.Tensor:
        """One head at a time, so that its scores stay in the processor's cache."""
        projected = (affine(x, *self.parts[f"{layer}/{name}"]) for name in ("query", "key", "value"))
        heads = zip(*(tf.split(y, self.heads, 1) for y in projected), strict=True)
        return tf.concat([tf.matmul(tf.nn.softmax(tf.matmul(q, k, transpose_b=True)), v) for q, k, v in heads], 1)

    def call(self, images: tf.Tensor) -> Tensors:
        parts, cells = self.parts, self.side // self.merged
        x = tf.reshape(tf.nn.conv2d(images, self.patch, self.patch_size, "VALID"), [-1, self.units]) + self.places
        for layer in range(self.depth):
            x += affine(self.attend(self.norm(x, f"{layer}/norm1"), layer), *parts[f"{layer}/mix"])
            x += affine(gelu(affine(self.norm(x, f"{layer}/norm2"), *parts[f"{layer}/up"])), *parts[f"{layer}/down"])
        # The connector's pixel shuffle: each square of patches becomes one token.
        squares = tf.nn.space_to_depth(tf.reshape(self.norm(x, "norm"), [1, self.side, self.side, -1]), self.merged)
        return {"features": tf.matmul(tf.reshape(squares, [cells**2, -1]), self.connector)[None]}
