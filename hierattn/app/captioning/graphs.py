"""Any `CaptionModel` as two graphs on flat lists of arrays: what it does once for an image, and one step."""

from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.models.base import CaptionModel
from hierattn.models.graph import Graph
from hierattn.models.selection import PROBE_REGIONS


def trace_recurrent(model: CaptionModel) -> tuple[Graph, Graph]:
    """`encode` gives the memory and then the initial state.

    `step` takes the words, the memory and the state. It gives the logits, the new state and the attention.
    """
    found: dict[str, Any] = {}

    def encode(*regions: tf.Tensor) -> list[tf.Tensor]:
        found["memory"] = model.encode(dict(zip(model.branches, regions, strict=True)), training=False)
        found["state"] = model.initial_state(found["memory"])
        return tf.nest.flatten((found["memory"], found["state"]))

    def step(words: tf.Tensor, *inputs: tf.Tensor) -> list[tf.Tensor]:
        memory, state = tf.nest.pack_sequence_as((found["memory"], found["state"]), inputs)
        logits, state, attention = model.step(memory, state, words, training=False)
        found["attention"] = list(attention)
        return [logits, *tf.nest.flatten(state), *attention.values()]

    regions = [tf.TensorSpec([None, None, model.widths[branch]]) for branch in model.branches]
    encoding = tf.function(encode, autograph=False).get_concrete_function(*regions)
    memory = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in tf.nest.flatten(found["memory"])]
    # An axis of the state that starts empty will grow.
    state = [
        tf.TensorSpec([None, None, *(size or None for size in x.shape[1:])], x.dtype)
        for x in tf.nest.flatten(found["state"])
    ]
    words = tf.TensorSpec([None, None], tf.int32)
    stepping = tf.function(step, autograph=False).get_concrete_function(words, *memory, *state)
    about = {"memory": len(memory), "attention": found["attention"], "banned": model.banned.tolist()}
    random = np.random.default_rng(0)
    features = [random.standard_normal((2, PROBE_REGIONS, model.widths[name]), np.float32) for name in model.branches]
    for array in features:
        array[1, PROBE_REGIONS // 2 :] = 0  # The second image has padding.
    first = Graph(encoding, features, model=model)
    encoded = first(*features)
    inputs = [*encoded[: len(memory)], *(x[:, None].repeat(3, 1) for x in encoded[len(memory) :])]
    return first, Graph(stepping, [random.integers(0, model.words, (2, 3), np.int32), *inputs], about, model=model)
