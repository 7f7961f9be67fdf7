"""The random state of Keras's own layers, such as Dropout, set from the step so that a resumed run repeats it."""

import keras
import tensorflow as tf

from hierattn.models.ops import fold
from hierattn.models.weights import plain_variable


def random_states(model: keras.Model) -> list[tf.Variable]:
    if not hasattr(keras, "random"):
        # Keras 2 draws from TensorFlow's global state unless a layer has a generator of its own.
        layers = [layer for layer in model._flatten_layers() if hasattr(layer, "_random_generator")]
        for layer in (layer for layer in layers if layer._random_generator._rng_type != "stateful"):
            layer._random_generator = type(layer._random_generator)(seed=0, rng_type="stateful")
        for layer in layers:
            layer._random_generator._maybe_init()
        return [layer._random_generator._generator.state for layer in layers]
    weights = {id(weight) for weight in model.weights}
    return [plain_variable(v) for v in model.variables if id(v) not in weights and "seed_generator" in v.path]


def reseed(states: list[tf.Variable], seed: tf.Tensor) -> None:
    for number, state in enumerate(states):
        values = tf.random.stateless_uniform(state.shape, fold(seed, -1 - number), 0, 2**30, tf.int64)
        state.assign(tf.cast(values, state.dtype))
