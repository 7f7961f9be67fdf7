"""Writing a SavedModel, for captioners and detectors alike."""

from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf

from hierattn.models.base import Tensors
from hierattn.system.destinations import EXPORT, replacing_folder

FORMAT_VERSION = 1


def save(folder: Path, weights: list[tf.Variable], signatures: Mapping[str, Callable[..., Tensors]]) -> None:
    """The folder appears whole or not at all."""
    module = tf.Module()
    module.weights = weights
    module.format_version = tf.Variable(FORMAT_VERSION, trainable=False)
    for name, function in signatures.items():
        setattr(module, name, function)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)  # Nothing trains through it.
    with replacing_folder(folder, EXPORT) as scratch:
        tf.saved_model.save(module, str(scratch), dict(signatures), options)
