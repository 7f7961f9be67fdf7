"""Lets a stack of like layers share one traced graph.

TensorFlow takes half a minute to trace and optimise the thirty blocks of a language model one by one. They differ only
in their weights, so one block is traced here, as a function that takes its weights as arguments.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf


def _with_weights(layer: keras.layers.Layer, tensors: dict[int, tf.Tensor]) -> keras.layers.Layer:
    """A copy of the layer that computes with tensors, which it takes out of `tensors` by the `id` of each weight."""
    twin = object.__new__(type(layer))  # With `copy.copy`, Keras 3 would save the layer and load it again.
    for name, value in vars(layer).items():
        if isinstance(value, keras.layers.Layer):
            vars(twin)[name] = _with_weights(value, tensors)
        else:
            vars(twin)[name] = tensors.pop(id(value), value)
    return twin


def sharing_one_trace(layers: Sequence[keras.layers.Layer]) -> Sequence[Callable[..., Any]]:
    """For each layer, a function that gives its results and gradients. Layers of one class must have equal settings."""
    first = layers[0]
    if tf.executing_eagerly() or any(type(layer) is not type(first) for layer in layers):
        return layers

    # Without `_noinline`, TensorFlow would copy the function's graph to every call, and optimise each copy.
    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def call_with(values: list[tf.Tensor], *inputs: Any) -> Any:
        tensors = {
            id(weight): value if weight.trainable else tf.stop_gradient(value)
            for weight, value in zip(first.weights, values, strict=True)
        }
        twin = _with_weights(first, tensors)
        if tensors:
            raise TypeError(f"{type(first).__name__} must hold each weight and sublayer as an attribute of its own")
        return twin(*inputs)

    def function_for(layer: keras.layers.Layer) -> Callable[..., Any]:
        return lambda *inputs: call_with([tf.convert_to_tensor(weight) for weight in layer.weights], *inputs)

    return [function_for(layer) for layer in layers]
