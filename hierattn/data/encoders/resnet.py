"""ResNet-50 as torchvision has it (v1.5), for inference, from safetensors weights."""

import numpy as np
import tensorflow as tf

from hierattn.data.images.resizing import Squeeze
from hierattn.models.base import Tensors
from hierattn.models.encoder import Encoder, adaptive_max_pool, resize, standardize
from hierattn.models.precision import FLOAT32, Precision
from hierattn.system.hub import Weights

BLOCKS = (3, 4, 6, 3)


class ResNet50(Encoder):
    """The last convolutional map of the whole picture, squeezed to 32 pixels a cell."""

    any_batch = True

    def __init__(self, weights: Weights, grid: int = 7, prefix: str = "", precision: Precision = FLOAT32) -> None:
        super().__init__()
        self.grid, self.precision = grid, precision
        self.feature_shape = (grid * grid, 2048)
        self.squeeze = Squeeze(32 * grid)
        names = [("conv1", "bn1")]
        for stage, count in enumerate(BLOCKS, 1):
            names.append((f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1"))
            for block in (f"layer{stage}.{i}" for i in range(count)):
                names += [(f"{block}.conv{i}", f"{block}.bn{i}") for i in (1, 2, 3)]
        self.convolutions = {}
        for convolution, norm in names:
            # Frozen batch normalisation is an affine map, so it folds into the convolution.
            scale = weights[f"{prefix}{norm}.weight"] / np.sqrt(weights[f"{prefix}{norm}.running_var"] + 1e-5)
            bias = weights[f"{prefix}{norm}.bias"] - weights[f"{prefix}{norm}.running_mean"] * scale
            kernel = weights[f"{prefix}{convolution}.weight"].transpose(2, 3, 1, 0) * scale
            self.convolutions[convolution] = [self.frozen(kernel, precision), self.frozen(bias, precision)]

    def convolve(self, x: tf.Tensor, name: str, stride: int = 1) -> tf.Tensor:
        kernel, bias = self.convolutions[name]
        pad = kernel.shape[0] // 2
        if stride > 1 and pad:  # "SAME" would pad one side only.
            x = tf.pad(x, [[0, 0], [pad, pad], [pad, pad], [0, 0]])
        return tf.nn.bias_add(
            tf.nn.conv2d(self.precision.to_kernel(x), kernel, stride, "SAME" if stride == 1 else "VALID"), bias
        )

    def feature_map(self, images: tf.Tensor) -> tf.Tensor:
        x = tf.nn.relu(self.convolve(images, "conv1", 2))
        x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
        for stage, count in enumerate(BLOCKS, 1):
            for index in range(count):
                block = f"layer{stage}.{index}"
                stride = 2 if stage > 1 and index == 0 else 1
                y = tf.nn.relu(self.convolve(x, f"{block}.conv1"))
                y = tf.nn.relu(self.convolve(y, f"{block}.conv2", stride))
                if index == 0:
                    x = self.convolve(x, f"{block}.downsample.0", stride)
                x = tf.nn.relu(self.convolve(y, f"{block}.conv3") + x)
        return self.precision.to_float32(x)  # [batch, height / 32, width / 32, 2048]

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        return standardize(resize(image, (32 * self.grid, 32 * self.grid)))

    def call(self, images: tf.Tensor) -> Tensors:
        return {"features": adaptive_max_pool(self.feature_map(images), self.grid)}
