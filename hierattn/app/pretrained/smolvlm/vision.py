"""SmolVLM's vision tower, which has SigLIP's architecture, and its connector: a photograph as image tokens."""

from pathlib import Path

import tensorflow as tf

from hierattn.app.pretrained.smolvlm.convert import Idefics3Config
from hierattn.models.base import Tensors
from hierattn.models.precision import FLOAT32, Precision
from hierattn.models.siglip.vision import Tower
from hierattn.system.hub import WeightsFile


class SmolVLMVision(Tower):
    batched = False  # One picture's 1,024 patches already keep the processor busy.
    traces_itself = True
    resampling = "lanczos3"

    def __init__(self, config: Idefics3Config, weights: Path, precision: Precision = FLOAT32) -> None:
        vision, tower = config.vision_config, WeightsFile(weights, "model.vision_model.")
        super().__init__(tower, vision.num_hidden_layers, vision.num_attention_heads, vision.layer_norm_eps, precision)
        self.size, self.merged = vision.image_size, config.scale_factor
        self.connector = self.frozen(WeightsFile(weights)["model.connector.modality_projection.proj.weight"])
        self.feature_shape = ((self.side // self.merged) ** 2, self.connector.shape[0])

    def call(self, images: tf.Tensor) -> Tensors:
        x = tf.reshape(self.patches(images), [1, self.side, self.side, self.units])
        # The connector's pixel shuffle: each square of patches becomes one token.
        squares = tf.reshape(tf.nn.space_to_depth(x, self.merged), [self.feature_shape[0], -1])
        return {"features": tf.matmul(squares, self.connector, transpose_b=True)[None]}
