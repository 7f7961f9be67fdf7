"""A detector from `train_detector` as an object encoder. It needs only TensorFlow."""

import tensorflow as tf

from hierattn.data.encoders.detector_safety import saved_model_in
from hierattn.models.base import Tensors
from hierattn.models.encoder import Encoder
from hierattn.models.saved_models import FORMAT_VERSION
from hierattn.system.errors import UserError


class TrainedDetector(Encoder):
    batched = False

    def __init__(self, location: str, objects: int) -> None:
        """`location` is the detector's run directory, or its SavedModel."""
        super().__init__()
        try:
            loaded = tf.saved_model.load(str(saved_model_in(location)))
            version, width = (
                int(loaded.format_version),
                loaded.signatures["serving_default"].structured_outputs["features"].shape[1],
            )
        except (OSError, AttributeError, KeyError, ValueError, tf.errors.OpError):
            raise UserError(f"{location} is not a detector made by train_detector") from None
        if version > FORMAT_VERSION:
            raise UserError(f"{location} has format {version} and we read up to {FORMAT_VERSION}; upgrade hierattn")
        self.detector = lambda: loaded  # The function hides it from Keras, which would otherwise track its variables.
        self.objects, self.feature_shape = objects, (objects, width)

    def stored(self) -> list[tf.Variable]:
        return list(self.detector().weights)

    def preprocess(self, image: tf.Tensor) -> tf.Tensor:
        return tf.cast(image, tf.float32)

    def call(self, images: tf.Tensor) -> Tensors:
        found = self.detector().serving_default(tf.cast(images[0], tf.uint8))
        return {name: x[None, : self.objects] for name, x in found.items()}
