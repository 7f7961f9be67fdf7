"""SmolVLM's vision tower, which has SigLIP's architecture, and its connector: a photograph as 8 x 8 image tokens."""

import tensorflow as tf

from hierattn.pretrained import smolvlm
from hierattn.vision.encoder import Encoder, Tensors, layer_norm
from hierattn.vision.products import FLOAT32, Products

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

    def __init__(self, products: Products = FLOAT32) -> None:
        super().__init__()
        config, weights = smolvlm.config(), smolvlm.Checkpoint("model.vision_model.")
        vision, self.merged, self.products = config["vision_config"], config["scale_factor"], products
        self.size, self.patch_size, self.units = vision["image_size"], vision["patch_size"], vision["hidden_size"]
        self.heads, self.epsilon = vision["num_attention_heads"], vision["layer_norm_eps"]
        self.side = self.size // self.patch_size
        self.patch = self.frozen(weights["embeddings.patch_embedding.weight"].transpose(2, 3, 1, 0))
        self.places = self.frozen(weights["embeddings.position_embedding.weight"])
        self.patch_bias = self.frozen(weights["embeddings.patch_embedding.bias"])
        self.norm = [self.frozen(weights[f"post_layernorm.{part}"]) for part in ("weight", "bias")]
        self.blocks = [
            [
                self.frozen(weights[f"encoder.layers.{layer}.{theirs}.{part}"], FLOAT32 if "norm" in ours else products)
                for ours, theirs in PARTS.items()
                for part in ("weight", "bias")
            ]
            for layer in range(vision["num_hidden_layers"])
        ]
        self.connector = self.frozen(smolvlm.Checkpoint()["model.connector.modality_projection.proj.weight"])
        self.feature_shape = ((self.side // self.merged) ** 2, self.connector.shape[0])
        self._traced_block = tf.function(self.block, autograph=False)  # Once, for all the layers.

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        """Squeezed to one tile, with values from -1 to 1."""
        resized = tf.image.resize(image, (self.size, self.size), "lanczos3", antialias=True)
        return tf.clip_by_value(tf.round(resized), 0, 255) / 127.5 - 1

    def block(self, x: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
        parts, matmul = (
            dict(zip(PARTS, zip(weights[::2], weights[1::2], strict=True), strict=True)),
            self.products.matmul,
        )

        def norm(x: tf.Tensor, name: str) -> tf.Tensor:
            return layer_norm(x, parts[name][0], parts[name][1], self.epsilon)

        def dense(x: tf.Tensor, name: str) -> tf.Tensor:
            return self.products.affine(x, *parts[name], transpose_b=True)

        y = norm(x, "norm1")
        projected = dense(y, "query") * (self.units / self.heads) ** -0.5, dense(y, "key"), dense(y, "value")
        # One head at a time, so that its scores stay in the processor's cache.
        heads = zip(*(tf.split(y, self.heads, 1) for y in projected), strict=True)
        x += dense(tf.concat([matmul(tf.nn.softmax(matmul(q, k, True)), v) for q, k, v in heads], 1), "mix")
        return x + dense(gelu(dense(norm(x, "norm2"), "up")), "down")

    def call(self, images: tf.Tensor) -> Tensors:
        patches = tf.nn.conv2d(images, self.patch, self.patch_size, "VALID") + self.patch_bias
        x = tf.reshape(patches, [self.side**2, self.units]) + self.places
        for weights in self.blocks:
            x = self._traced_block(x, *(weight.value() for weight in weights))
        x = tf.reshape(layer_norm(x, self.norm[0], self.norm[1], self.epsilon), [1, self.side, self.side, -1])
        # The connector's pixel shuffle: each square of patches becomes one token.
        squares = tf.reshape(tf.nn.space_to_depth(x, self.merged), [self.feature_shape[0], -1])
        return {"features": tf.matmul(squares, self.connector, transpose_b=True)[None]}
