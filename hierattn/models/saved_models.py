"""Writing a SavedModel, for captioners and detectors alike."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf

from hierattn.destinations import EXPORT, check_destination
from hierattn.models.base import Tensors

FORMAT_VERSION = 1


def save(folder: Path, weights: list[tf.Variable], signatures: Mapping[str, Callable[..., Tensors]]) -> None:
    """The folder appears whole or not at all."""
    check_destination(folder, EXPORT)
    module = tf.Module()
    module.weights = weights
    module.format_version = tf.Variable(FORMAT_VERSION, trainable=False)
    for name, function in signatures.items():
        setattr(module, name, function)
    scratch, old = (folder.with_name(f".{folder.name}.{state}") for state in ("new", "old"))
    for leftover in (scratch, old):
        shutil.rmtree(leftover, ignore_errors=True)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)  # Nothing trains through it.
    tf.saved_model.save(module, str(scratch), dict(signatures), options)
    if folder.exists():
        folder.rename(old)
    scratch.rename(folder)
    shutil.rmtree(old, ignore_errors=True)
