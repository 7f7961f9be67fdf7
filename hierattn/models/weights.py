"""A model's weights under lasting names, which are how runs store them.

A name is the path of layers to the weight, as in `global/attention/w_f`. A layer gives the name that
it was made with, or else that of its attribute, since Keras's automatic names depend on what else the
process has built. A layer that is named after its own weight adds nothing to the path.
"""

import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hierattn.layers.core import Layer
from hierattn.system.errors import UserError

Arrays = dict[str, np.ndarray]


def plain_variable(weight: Any) -> tf.Variable:
    """Keras 3 wraps its variables."""
    return weight if isinstance(weight, tf.Variable) else weight.value


def attributes(layer: keras.layers.Layer) -> Iterator[tuple[str, Any]]:
    """The public attributes, with lists and dicts taken apart."""

    def inside(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Mapping | list | tuple):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from inside(f"{path}/{key}", item)
        else:
            yield path, value

    for name, value in list(vars(layer).items()):
        if not name.startswith("_"):
            yield from inside(name, value)


def _is_automatic(name: str, kind: str) -> bool:
    return re.sub(r"_\d+$", "", name).replace("_", "").lower() == kind.replace("_", "").lower()


def _walk(layer: keras.layers.Layer, above: str = "", part: str = "") -> Iterator[tuple[str, Any, float | None]]:
    """Each weight with its path, and the limit of its uniform first values: 0 for others, None if pretrained."""
    held = dict(reversed([(id(value), path) for path, value in attributes(layer)]))
    below = [(child, child.weights) for child in layer._flatten_layers(include_self=False, recursive=False)]
    children, everything = [child for child, weights in below if weights], layer.weights
    inherited = {id(weight) for _, weights in below for weight in weights}
    own = {}
    for number, weight in enumerate(weight for weight in everything if id(weight) not in inherited):
        name = weight.name.rpartition("/")[2].partition(":")[0]
        own[held.get(id(weight), str(number)) if _is_automatic(name, "variable") else name] = weight
    prefix = above if not part or part in own else f"{above}{part}/"
    for name, weight in own.items():
        yield prefix + name, weight, layer.limits.get(name, 0.0) if isinstance(layer, Layer) else 0.0
    known = {id(plain_variable(weight)) for weight in everything}
    for path, value in attributes(layer):
        if isinstance(value, tf.Variable) and value.trainable and id(value) not in known:
            raise UserError(f"Keras would neither train nor save the tf.Variable {prefix}{path}; use add_weight")
    for number, child in enumerate(children):
        automatic = _is_automatic(child.name, type(child).__name__)
        yield from _walk(child, prefix, held.get(id(child), str(number)) if automatic else child.name)


def _named(model: keras.layers.Layer) -> dict[str, tuple[Any, float | None]]:
    found: dict[str, tuple[Any, float | None]] = {}
    seen = set()
    for path, weight, limit in _walk(model):
        if id(weight) not in seen:  # A shared layer keeps its first name.
            if path in found:
                raise UserError(f"two weights of {type(model).__name__} are named {path}; give their layers names")
            seen.add(id(weight))
            found[path] = weight, limit
    return found


def variables(model: keras.layers.Layer, trainable: bool = False) -> dict[str, tf.Variable]:
    """The weights that a run stores, which are all but the pretrained ones. `trainable` leaves out frozen ones too."""
    wanted = {id(weight) for weight in (model.trainable_weights if trainable else model.weights)}
    return {
        path: plain_variable(w) for path, (w, limit) in _named(model).items() if id(w) in wanted and limit is not None
    }


def pretrained_variables(model: keras.layers.Layer) -> dict[str, tf.Variable]:
    return {path: plain_variable(weight) for path, (weight, limit) in _named(model).items() if limit is None}


def arrays(model: keras.layers.Layer) -> Arrays:
    return {name: variable.numpy() for name, variable in variables(model).items()}


def assign(model: keras.layers.Layer, values: Mapping[str, np.ndarray]) -> None:
    for name, variable in variables(model).items():
        variable.assign(values[name])


def seed_by_name(model: keras.layers.Layer, seed: int) -> None:
    for path, (weight, limit) in _named(model).items():
        if limit:
            random = np.random.default_rng([seed, zlib.crc32(path.encode())])
            weight.assign((random.random(tuple(weight.shape), np.float32) * 2 - 1) * np.float32(limit))
