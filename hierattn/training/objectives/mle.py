"""Maximum likelihood: Yan et al.'s eq. 5, the cross-entropy summed over a caption, plus the model's penalty."""

import tensorflow as tf

from hierattn.config.phases import MlePhase
from hierattn.data.records.batches import Batch, regions_of
from hierattn.models.base import Tensors
from hierattn.models.ops import cross_entropy, dropout, fold
from hierattn.training.objectives.base import Objective, Setup


class MaximumLikelihood(Objective):
    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        model, phase, weight = self._setup.captioner, self._setup.phase_as(MlePhase), tf.reshape(batch["weight"], [-1])
        regions = {
            name: dropout(x, phase.feature_dropout, seed, 2 + salt)
            for salt, (name, x) in enumerate(regions_of(batch).items())
        }
        memory = model.encode(regions, training=seed is not None)
        logits, index, penalty = model.teacher_force(memory, batch["captions"], seed, penalize=True)
        targets = tf.gather(tf.reshape(batch["captions"], [-1]), index)
        shares = tf.gather(weight, index // self._setup.limit)
        error = tf.reduce_sum(cross_entropy(targets, logits) * shares)
        loss = error + tf.reduce_sum(penalty * weight)
        if phase.label_smoothing:
            # Against an even target, the cross-entropy is larger by the word's lead over the mean logit.
            lead = tf.reduce_sum(logits * (tf.one_hot(targets, model.words) - 1 / model.words), 1)
            loss += phase.label_smoothing * tf.reduce_sum(lead * shares)
        return {"loss": loss, "cross_entropy": error}


class WithLikelihood(MaximumLikelihood):
    """Another objective's loss plus `weight` times this one, in one update."""

    def __init__(self, setup: Setup, other: Objective, weight: float) -> None:
        super().__init__(setup)
        self.other, self.weight = other, weight

    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        metrics, likelihood = self.other.loss(batch, fold(seed, 0)), super().loss(batch, fold(seed, 1))
        return metrics | likelihood | {"loss": metrics["loss"] + self.weight * likelihood["loss"]}
