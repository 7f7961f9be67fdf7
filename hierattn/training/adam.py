"""Adam as in TensorFlow 1, on its fused kernel, with slots under the weights' own names."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class Adam:
    def __init__(self, weights: Mapping[str, tf.Variable]) -> None:
        self.weights = dict(weights)
        self.slots = {
            f"{slot}/{name}": tf.Variable(np.zeros(weight.shape, np.float32), trainable=False)
            for slot in "mv"
            for name, weight in weights.items()
        }

    def restart(self) -> None:
        for slot in self.slots.values():
            slot.assign(np.zeros(slot.shape, np.float32))

    def apply(self, gradients: Mapping[str, tf.Tensor], rate: tf.Tensor, number: tf.Tensor) -> None:
        """Update `number`, counted from 1. Under `tf.distribute`, call it outside the replicas."""
        powers = [
            tf.cast(tf.pow(tf.constant(beta, tf.float64), tf.cast(number, tf.float64)), tf.float32)
            for beta in (BETA_1, BETA_2)
        ]

        beta_1, beta_2, epsilon = tf.constant(BETA_1), tf.constant(BETA_2), tf.constant(EPSILON)

        def update(weight: tf.Variable, m: tf.Variable, v: tf.Variable, gradient: tf.Tensor) -> tf.Operation:
            return tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=m.handle,
                v=v.handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=rate,
                beta1=beta_1,
                beta2=beta_2,
                epsilon=epsilon,
                grad=gradient,
            )

        for name, weight in self.weights.items():
            arguments = (self.slots[f"m/{name}"], self.slots[f"v/{name}"], gradients[name])
            tf.distribute.get_strategy().extended.update(weight, update, arguments, group=False)
