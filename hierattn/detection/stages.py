"""The two stages of the detector's training. They share one step, and differ in their optimiser and its schedule."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tensorflow_addons as tfa

from hierattn.config.schema import Detector
from hierattn.detection.faster_rcnn import FasterRcnn
from hierattn.models.base import Tensors
from hierattn.training.adam import Adam


class Stage:
    #: An anchor counts as an object from this IoU. It is Ren et al.'s.
    match = 0.7
    proposal_box_weight = 1.0

    def __init__(self, model: FasterRcnn, weights: Any, slots: Mapping[str, tf.Variable]) -> None:
        """`weights` is any nest of the variables to train, and `slots` is the optimiser's state."""
        self.model, self.settings, self.weights, self.slots = model, model.settings, weights, slots
        self._compiled = tf.function(self._update)

    def rate(self, step: int) -> float:
        raise NotImplementedError

    def apply(self, gradients: Any, step: tf.Tensor, rate: tf.Tensor) -> None:
        raise NotImplementedError

    def take_step(self, batch: Tensors, step: int) -> Tensors:
        """The stage's own steps count from 1."""
        return self._compiled(batch, tf.constant(step, tf.int64), tf.constant(self.rate(step), tf.float32))

    def _update(self, batch: Tensors, step: tf.Tensor, rate: tf.Tensor) -> Tensors:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self.weights)
            losses = self.model.losses_of(batch, self.match)
            weighted = losses | {"proposal_box": self.proposal_box_weight * losses["proposal_box"]}
            total = tf.add_n(list(weighted.values()))
        gradients = tape.gradient(total, self.weights)
        self.apply(gradients, step, rate)
        return losses | {"loss": total, "gradient_norm": tf.linalg.global_norm(tf.nest.flatten(gradients))}


def decoupled_decay(rate: float | tf.Tensor, settings: Detector) -> float | tf.Tensor:
    """SGDW subtracts `decay * w` outright. An L2 term would pass through the rate, and momentum would add it up."""
    return rate * settings.weight_decay / (1 - settings.momentum)


class PaperStage(Stage):
    """SGD with momentum on every trainable weight, as in the paper."""

    def __init__(self, model: FasterRcnn) -> None:
        weights = model.trainable_variables
        self.learning_rate, self.decay = tf.Variable(0.0), tf.Variable(0.0)
        self.optimizer = tfa.optimizers.SGDW(
            self.decay, self.learning_rate, model.settings.momentum, exclude_from_weight_decay=["bias"]
        )
        self.optimizer.apply_gradients((tf.zeros_like(weight), weight) for weight in weights)  # This makes the slots.
        super().__init__(
            model, weights, {str(i): self.optimizer.get_slot(w, "momentum") for i, w in enumerate(weights)}
        )

    def rate(self, step: int) -> float:
        """It warms up to the paper's rate, and drops to a tenth for the last quarter, as Ren et al. train on COCO."""
        settings = self.settings
        rate = settings.learning_rate * min(1, step / max(settings.warmup_steps, 1))
        return 0.1 * rate if step > 0.75 * settings.steps else rate

    def apply(self, gradients: Any, step: tf.Tensor, rate: tf.Tensor) -> None:
        self.learning_rate.assign(rate)
        self.decay.assign(decoupled_decay(rate, self.settings))
        clipped, _ = tf.clip_by_global_norm(gradients, self.settings.clip_norm)
        self.optimizer.apply_gradients(zip(clipped, self.weights, strict=True))


class HeadStage(Stage):
    """Our addition for a short schedule: Adam on the layers that SGD has not had enough steps to train."""

    #: Few small objects reach Ren et al.'s IoU.
    match = 0.5
    #: The proposals' Huber loss has a slope of 1/9, where Ren et al.'s smooth L1 has a slope of 1.
    proposal_box_weight = 9.0
    peak_rates = {"proposals": 1e-3, "regions": 1e-4}

    def __init__(self, model: FasterRcnn) -> None:
        weights = {}
        for name, layers in {"proposals": [model.rpn], "regions": [model.fc7, model.classify, model.refine]}.items():
            variables = [weight for layer in layers for weight in layer.trainable_variables]
            weights[name] = {f"{name}{number}": weight for number, weight in enumerate(variables)}
        self.adams = {name: Adam(group) for name, group in weights.items()}
        super().__init__(model, weights, {key: x for adam in self.adams.values() for key, x in adam.slots.items()})

    def rate(self, step: int) -> float:
        """The share of the peak rates, which rises over the first tenth of the steps and then falls to zero."""
        done = step / (self.settings.head_steps + 1)
        return min(done / 0.1, (1 - done) / 0.9)

    def apply(self, gradients: Any, step: tf.Tensor, rate: tf.Tensor) -> None:
        for name, adam in self.adams.items():
            adam.apply(gradients[name], self.peak_rates[name] * rate, step)
