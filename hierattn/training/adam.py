"""Adam as in TensorFlow 1, on its fused kernel, with slots under the weights' own names."""

import numpy as np
import tensorflow as tf

from hierattn.models.network import Network

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class Adam:
    def __init__(self, network: Network) -> None:
        self.weights = list(network.named.values())
        self.named = {
            f"{slot}/{name}": tf.Variable(np.zeros(weight.shape, np.float32), trainable=False)
            for slot in "mv"
            for name, weight in network.named.items()
        }
        self.slots = [(self.named[f"m/{name}"], self.named[f"v/{name}"]) for name in network.named]

    def apply(self, gradients: list[tf.Tensor], rate: tf.Tensor, number: tf.Tensor) -> None:
        """Update `number`, counted from 1. Under `tf.distribute`, call it outside the replicas."""
        powers = [
            tf.cast(tf.pow(tf.constant(beta, tf.float64), tf.cast(number, tf.float64)), tf.float32)
            for beta in (BETA_1, BETA_2)
        ]

        def update(weight: tf.Variable, m: tf.Variable, v: tf.Variable, gradient: tf.Tensor) -> tf.Operation:
            return tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=m.handle,
                v=v.handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=rate,
                beta1=BETA_1,
                beta2=BETA_2,
                epsilon=EPSILON,
                grad=gradient,
            )

        for weight, slots, gradient in zip(self.weights, self.slots, gradients, strict=True):
            tf.distribute.get_strategy().extended.update(weight, update, (*slots, gradient), group=False)
