"""Dognin et al., section 2: ascend `log D` through relaxed samples, less the feature-matching distances."""

import tensorflow as tf

from hierattn.config.phases import GumbelPhase
from hierattn.data.records.batches import Batch, regions_of
from hierattn.decoding.gumbel import gumbel_captions
from hierattn.models.base import Tensors
from hierattn.models.fused_ops import OPTIONS, tracing_options
from hierattn.models.ops import sizes
from hierattn.models.rows import Grid
from hierattn.system.errors import UserError
from hierattn.training.objectives.base import Objective, no_gradient, real_captions, weighted_means, with_gradient_norm


class Gumbel(Objective):
    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        setup, regions = self._setup, regions_of(batch)
        model, discriminator, phase = setup.captioner, setup.discriminator, setup.phase_as(GumbelPhase)
        rows, weight = Grid(*sizes(batch["weight"])), tf.reshape(batch["sample_weight"], [-1])
        with no_gradient():
            seen = discriminator.encode(regions)
            real = discriminator.score(seen, rows.flatten(real_captions(setup, batch["captions"])), rows)
        # XLA's attention is made for a gradient by hand, which this loop does not have.
        with tracing_options(OPTIONS.precision, xla=False):
            words, lengths = gumbel_captions(
                model,
                model.encode(regions),
                rows,
                seed,
                setup.limit,
                phase.temperature,
                phase.straight_through,
                with_gradient_norm,
            )
            fake = discriminator.score(seen, words, rows, lengths)
        metrics = {"reward": tf.math.log_sigmoid(fake.logit), "length": lengths - 1}
        loss = -tf.reduce_sum(metrics["reward"] * weight)
        means = weighted_means(metrics, weight)
        if phase.feature_matching:  # Only the samples that have a real caption beside them count.
            if not real.embeddings:
                raise UserError("feature_matching needs a discriminator whose Scores have embeddings")
            pairs = zip(real.embeddings, fake.embeddings, strict=True)
            distances = tf.add_n([tf.reduce_sum(tf.square(a - b), 1) for a, b in pairs])
            means["feature_distance"] = tf.reduce_sum(distances * tf.reshape(batch["weight"], [-1]))
            loss += phase.feature_matching * means["feature_distance"]
        return {"loss": loss, **means}
