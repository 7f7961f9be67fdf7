"""VGG16 (Simonyan and Zisserman, 2015) with torchvision's weights, for inference."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from hierattn.data.encoders import winograd
from hierattn.data.encoders.detr import Detr
from hierattn.models.base import Tensors
from hierattn.models.encoder import Encoder
from hierattn.system.hub import Repository, Weights
from hierattn.system.runtime import has_gpu

REPOSITORY = Repository("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "57b026918159a6bf")
#: The convolutions' numbers in timm's `features`, and the places among them that follow a pooling.
CONVOLUTIONS, AFTER_POOLING = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28), (2, 4, 7, 10)
STRIDE, CROP = 16, 7

Layer = Sequence[np.ndarray]  # A kernel and a bias.


def keras_layers(weights: Weights) -> list[Layer]:
    """The 13 convolutions, FC6 and FC7, laid out as Keras does."""
    layers: list[Layer] = []
    for name in (*(f"features.{number}" for number in CONVOLUTIONS), "pre_logits.fc1", "pre_logits.fc2"):
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)  # timm holds FC6 and FC7 as convolutions too.
        flat = name.startswith("pre_logits")
        layers.append((kernel.reshape(-1, kernel.shape[3]) if flat else kernel, weights[f"{name}.bias"]))
    return layers


class FrozenConvolutions(Encoder):
    """From normalised pictures to conv5_3."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        # Below 128 channels, Winograd's transforms cost more than they save. A GPU has its own fast kernels, and its
        # TensorFloat-32 products would round the transforms too much.
        least = math.inf if has_gpu() else 128
        self.convolutions = [
            [self.frozen(winograd.transform(kernel) if kernel.shape[2] >= least else kernel), self.frozen(bias)]
            for kernel, bias in layers
        ]

    def call(self, x: tf.Tensor) -> tf.Tensor:
        for place, (kernel, bias) in enumerate(self.convolutions):
            if place in AFTER_POOLING:
                x = tf.nn.max_pool2d(x, 2, 2, "VALID")
            x = winograd.convolve(x, kernel) if len(kernel.shape) == 3 else tf.nn.conv2d(x, kernel, 1, "SAME")
            x = tf.nn.relu(tf.nn.bias_add(x, bias))
        return x  # [batch, height / 16, width / 16, 512]


def roi_pool(maps: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """RoIAlign to 14 x 14, then VGG's own last pooling. Boxes are left, top, right, bottom, in cells of the map."""

    def bilinear(first: tf.Tensor, last: tf.Tensor, cells: int) -> tf.Tensor:
        centres = first[..., None] + (last - first)[..., None] * (tf.range(2.0 * CROP) + 0.5) / (2 * CROP)
        places = tf.clip_by_value(centres - 0.5, 0.0, cells - 1.0)
        return tf.nn.relu(1 - tf.abs(places[..., None] - tf.range(float(cells))))  # [batch, box, 14, cells]

    left, top, right, bottom = tf.unstack(boxes, axis=2)
    strips = tf.einsum("bnyh,bhwc->bnywc", bilinear(top, bottom, maps.shape[1]), maps)
    crops = tf.einsum("bnxw,bnywc->bnyxc", bilinear(left, right, maps.shape[2]), strips)
    pooled = tf.nn.max_pool2d(tf.reshape(crops, [-1, 2 * CROP, 2 * CROP, maps.shape[3]]), 2, 2, "VALID")
    return tf.reshape(pooled, [-1, CROP * CROP * maps.shape[3]])  # [batch * box, 7 * 7 * channel]


class Fc6(Encoder):
    """Yan et al.'s object features with no training: ImageNet's FC6 in the boxes that DETR finds."""

    any_batch = True

    def __init__(self, layers: Sequence[Layer], detector: Detr) -> None:
        super().__init__()
        self.detector, self.backbone = detector, FrozenConvolutions(layers[: len(CONVOLUTIONS)])
        self.fc6 = [self.frozen(value) for value in layers[len(CONVOLUTIONS)]]
        self.feature_shape = (detector.objects, self.fc6[0].shape[1])

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        return self.detector.preprocess(image)  # Both expect torchvision's normalisation.

    def call(self, images: tf.Tensor) -> Tensors:
        found, (kernel, bias) = self.detector.call(images), self.fc6
        pooled = roi_pool(self.backbone.call(images), found["boxes"] * (self.detector.size / STRIDE))
        return found | {"features": tf.reshape(tf.nn.relu(tf.matmul(pooled, kernel) + bias), [-1, *self.feature_shape])}
