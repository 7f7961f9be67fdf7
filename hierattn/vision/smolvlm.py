"""SmolVLM's vision tower, which has SigLIP's architecture, and its connector: a photograph as 8 x 8 image tokens."""

import tensorflow as tf

from hierattn.pretrained import smolvlm
from hierattn.vision.encoder import Tensors
from hierattn.vision.products import FLOAT32, Products
from hierattn.vision.siglip import Tower


class SmolVLMVision(Tower):
    batched = False  # One picture's 1,024 patches fill the products.
    resampling = "lanczos3"

    def __init__(self, products: Products = FLOAT32) -> None:
        config, weights = smolvlm.config(), smolvlm.Checkpoint("model.vision_model.")
        vision = config["vision_config"]
        super().__init__(
            weights, vision["num_hidden_layers"], vision["num_attention_heads"], vision["layer_norm_eps"], products
        )
        self.merged = config["scale_factor"]
        self.connector = self.frozen(smolvlm.Checkpoint()["model.connector.modality_projection.proj.weight"])
        self.feature_shape = ((self.side // self.merged) ** 2, self.connector.shape[0])

    def call(self, images: tf.Tensor) -> Tensors:
        x = tf.reshape(self.patches(images), [1, self.side, self.side, self.units])
        # The connector's pixel shuffle: each square of patches becomes one token.
        squares = tf.reshape(tf.nn.space_to_depth(x, self.merged), [self.feature_shape[0], -1])
        return {"features": tf.matmul(squares, self.connector, transpose_b=True)[None]}
