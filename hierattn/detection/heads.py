"""A last stage for a short schedule, which is ours: Adam on the layers that SGD has not had the steps to train."""

import tensorflow as tf

from hierattn.detection.faster_rcnn import FasterRcnn
from hierattn.models.base import Tensors
from hierattn.training.adam import Adam

RATES = {"proposals": 1e-3, "regions": 1e-4}
#: More anchors count as objects than at Ren et al.'s 0.7, which few small objects reach.
MATCH = 0.5
#: The proposals' Huber loss has a slope of 1/9. Ren et al.'s smooth L1 has a slope of 1.
PROPOSAL_BOX_WEIGHT = 9.0


class Heads:
    def __init__(self, model: FasterRcnn) -> None:
        self.model = model
        layers = {"proposals": [model.rpn], "regions": [model.fc7, model.classify, model.refine]}
        self.adams = {
            name: Adam({f"{name}{i}": w for i, w in enumerate(w for layer in found for w in layer.trainable_variables)})
            for name, found in layers.items()
        }
        self.slots = {name: slot for adam in self.adams.values() for name, slot in adam.slots.items()}
        self.compiled = tf.function(self._update)

    def _update(self, batch: Tensors, number: tf.Tensor, share: tf.Tensor) -> Tensors:
        weights = {name: dict(adam.weights) for name, adam in self.adams.items()}
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            losses = self.model.losses_of(batch, MATCH)
            total = tf.add_n(list((losses | {"proposal_box": PROPOSAL_BOX_WEIGHT * losses["proposal_box"]}).values()))
        gradients = tape.gradient(total, weights)
        for name, adam in self.adams.items():
            adam.apply(gradients[name], RATES[name] * share, number)
        return losses | {"loss": total, "gradient_norm": tf.linalg.global_norm(tf.nest.flatten(gradients))}

    def take_step(self, batch: Tensors, number: int) -> Tensors:
        """The rates rise over the first tenth of the steps, and fall to zero over the rest."""
        done = number / (self.model.settings.head_steps + 1)
        return self.compiled(batch, tf.constant(number, tf.int64), tf.constant(min(done / 0.1, (1 - done) / 0.9)))
