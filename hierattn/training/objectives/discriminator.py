"""The discriminator's loss, `-log D(real) - log(1 - D(sampled))`."""

import tensorflow as tf

from hierattn.models.base import Tensors
from hierattn.models.ops import sizes
from hierattn.models.rows import Grid
from hierattn.records.batches import Batch, regions_of
from hierattn.training.objectives.base import (
    Objective,
    Setup,
    real_captions,
)


class DiscriminatorLoss(Objective):
    """With mismatched captions, the two kinds of fake count half each."""

    def __init__(self, setup: Setup, training: bool = True) -> None:
        super().__init__(setup)
        self.model, self.training = setup.discriminator.model, training

    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        setup, (images, sequences) = self._setup, sizes(batch["weight"])
        captions = {"real": real_captions(setup, batch["captions"]), "generated": self.sample(batch, seed)}
        if setup.config.discriminator.mismatched:
            captions["mismatched"] = real_captions(setup, batch["other_captions"])
        rows = Grid(images, len(captions) * sequences)
        memory = setup.discriminator.encode(regions_of(batch), self.training)
        words = rows.flatten(tf.concat(list(captions.values()), 1))
        logits = rows.group(setup.discriminator.score(memory, words, rows, training=self.training).logit)
        metrics = {"loss": 0.0, "accuracy": 0.0}
        for kind, logit in zip(captions, tf.split(logits, len(captions), 1), strict=True):
            share = batch["other_weight" if kind == "mismatched" else "weight"]
            margin, part = (logit, 1.0) if kind == "real" else (-logit, 1 / (len(captions) - 1))
            metrics["loss"] -= part * tf.reduce_sum(share * tf.math.log_sigmoid(margin))
            metrics["accuracy"] += part / 2 * tf.reduce_sum(share * tf.cast(margin > 0, tf.float32))
            metrics[f"score_{kind}"] = tf.reduce_sum(share * tf.sigmoid(logit))
        return metrics
