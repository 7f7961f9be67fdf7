"""Blocks that share one trace, against the same blocks run eagerly, one by one."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tiny import scrambled

from hierattn.app.captioning.sources import open_source
from hierattn.app.pretrained.smolvlm.shared_trace import sharing_one_trace
from hierattn.config.models import MODELS


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_model")
@pytest.mark.parametrize("detach_prompt", [False, True])
def test_logits_and_gradients_are_those_of_the_plain_blocks(detach_prompt):
    source, settings = open_source("smolvlm"), MODELS.settings("smolvlm", rank=2, detach_prompt=detach_prompt)
    model = scrambled(source.family.build(source, settings, 0, "float32"), 0)
    features = tf.constant(np.random.default_rng(0).standard_normal((2, 16, 32), np.float32))

    def logits_and_gradients():
        with tf.GradientTape() as tape:
            logits = model({"global_features": features, "tokens": tf.constant([[13, 20, 5], [12, 21, 5]])})
            loss = tf.reduce_mean(tf.square(logits))
        return [logits, *tape.gradient(loss, model.trainable_weights)]

    traced = tf.function(logits_and_gradients, autograph=False).get_concrete_function()
    calls = [x.get_attr("f").name for x in traced.graph.get_operations() if x.type.endswith("PartitionedCall")]
    assert len(calls) == len(model.blocks) * len(set(calls)) > len(model.blocks) > 1
    for found, expected in zip(traced(), logits_and_gradients(), strict=True):
        assert np.abs(expected).max() > 0
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


class InAList(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.scales = [self.add_weight(name="scale", shape=(), initializer="ones")]

    def call(self, x):
        return x * self.scales[0]


def through(layers):
    return tf.function(lambda: [layer(tf.constant(-2.0)) for layer in sharing_one_trace(layers)], autograph=False)()


def test_no_layer_computes_with_anothers_code_or_weights():
    assert through([keras.layers.ReLU(), InAList()]) == [0.0, -2.0]
    with pytest.raises(TypeError, match="InAList must hold each weight"):
        through([InAList(), InAList()])
