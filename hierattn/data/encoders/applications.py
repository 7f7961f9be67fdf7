"""The papers' own backbones, from `keras.applications`."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from hierattn.data.encoders.settings import RESNET152_SPAN
from hierattn.models.base import Tensors
from hierattn.models.encoder import Encoder, adaptive_max_pool, resize
from hierattn.system.errors import DownloadError, UserError

#: ResNet-101 takes a picture at its own size, up to this longer side. COCO's are at most 640.
LONGEST_SIDE = 1024


def caffe(images: tf.Tensor) -> tf.Tensor:
    """BGR, less ImageNet's mean."""
    return images[..., ::-1] - [103.939, 116.779, 123.68]


def load_application(name: str, weights: str | None, setting: str, tops: Sequence[bool] = (False, True)) -> keras.Model:
    """With ImageNet's weights or a local file's, never random ones. `tops` says if the file may hold the classifier."""
    make = getattr(keras.applications, name)
    if weights is None:
        try:
            return make(include_top=tops[0], weights="imagenet")
        except Exception as error:
            other = "detector.pretrained=false" if name == "VGG16" else "data.global_encoder.kind=resnet50"
            raise DownloadError(
                f"cannot download the ImageNet weights of {name}. On another computer, call keras.applications.{name}"
                f"(include_top={tops[0]}), and copy its ~/.keras/models here. A new run can also take --set "
                f"{setting}=FILE, or {other}"
            ) from error
    if not weights.endswith(".h5"):
        raise UserError(f"{setting} must be a Keras .h5 weights file, not {weights}")
    for top in tops:
        model = make(include_top=top, weights=None)
        try:
            model.load_weights(weights)
        except (OSError, ValueError, KeyError) as error:
            problem = str(error).splitlines()[0]
            continue
        if top == tops[0]:
            return model
        headless = make(include_top=False, weights=None)
        headless.set_weights(model.get_weights()[: len(headless.weights)])
        return headless
    raise UserError(f"{weights} does not hold {name} weights: {problem}")


class KerasResNet(Encoder):
    def __init__(self, name: str, weights: str | None, grid: int) -> None:
        super().__init__()
        self.network = load_application(name, weights, "data.global_encoder.weights")
        self.grid, self.feature_shape = grid, (grid * grid, 2048)

    def call(self, images: tf.Tensor) -> Tensors:
        return {"features": adaptive_max_pool(self.network(images, training=False), self.grid)}


class ResNet152(KerasResNet):
    """Yan et al.: `res5c` of the central square, at 224 pixels."""

    def __init__(self, weights: str | None, grid: int, preprocessing: int) -> None:
        super().__init__("ResNet152", weights, grid)
        self.span = RESNET152_SPAN[preprocessing]

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        shape = tf.shape(image)[:2]
        side = tf.maximum(tf.reduce_min(shape) * self.span.numerator // self.span.denominator, 1)
        top, left = tf.unstack((shape - side) // 2)
        return caffe(resize(image[top : top + side, left : left + side], (224, 224)))


class ResNet101(KerasResNet):
    """Dognin et al.: the uncropped picture at full size, adaptively max-pooled."""

    batched = False

    def __init__(self, weights: str | None, grid: int) -> None:
        super().__init__("ResNet101", weights, grid)

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        shape = tf.shape(image)[:2]
        return caffe(
            resize(image, tf.maximum(shape * LONGEST_SIDE // tf.maximum(tf.reduce_max(shape), LONGEST_SIDE), 1))
        )
