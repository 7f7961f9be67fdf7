"""Yan et al., eq. 6-12: ascend `sum_t Q_t log p(y_t)`, with `Q_t` from Monte Carlo roll-outs."""

import tensorflow as tf

from hierattn.config.phases import PolicyGradientPhase
from hierattn.data.records.batches import Batch, regions_of
from hierattn.decoding.decode import pad_steps
from hierattn.decoding.rollouts import rollout_values
from hierattn.models.base import Tensors
from hierattn.models.ops import caption_lengths, fold, sizes
from hierattn.models.rows import Grid
from hierattn.training.objectives.base import (
    Objective,
    draw_captions,
    mean_of_others,
    no_gradient,
    reinforce,
    weighted_means,
)
from hierattn.training.objectives.kl import with_kl_penalty


class PolicyGradient(Objective):
    uses_reward = True

    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        setup, regions = self._setup, regions_of(batch)
        model, phase, limit = setup.captioner, setup.phase_as(PolicyGradientPhase), setup.limit
        rows, weight = Grid(*sizes(batch["weight"])), tf.reshape(batch["sample_weight"], [-1])
        # A constant reward needs only one roll-out.
        rollouts = 1 if phase.reward_kinds == {"constant"} else phase.rollouts
        memory = model.encode(regions)
        with no_gradient():
            specialized = model.specialize(memory, 60 * rollouts * rows.sequences)
            sample = draw_captions(setup, specialized, rows, fold(seed, 0), keep_states=True)
            tokens = pad_steps(sample.tokens, limit)
            lengths, seen = caption_lengths(tokens), self._reward.encode(regions, batch["image"])
            final = self._reward.with_terms(seen, tokens, rows)
            values = final["reward"][:, None] * tf.one_hot(lengths - 1, limit) + rollout_values(
                model,
                specialized,
                sample,
                rows.image,
                self._reward._completion_scorer(seen, tokens),
                count=rollouts,
                limit=limit,
                chunk=setup.config.runtime.rollout_rows,
                seed=fold(seed, 1),
            )  # Q_t. [rows, T]
            mean = tf.reduce_sum(values, 1) / tf.cast(lengths, tf.float32)
            squares = tf.square(values - mean[:, None]) * tf.sequence_mask(lengths, limit, tf.float32)
            spread = tf.sqrt(tf.reduce_sum(squares, 1) / tf.cast(lengths, tf.float32))
            if phase.baseline == "batch_mean":
                values -= mean_of_others(mean)[:, None]
            elif phase.baseline == "previous_value":  # Q_t - Q_{t-1}. No roll-out starts before the first word.
                values -= tf.concat([mean_of_others(values[:, 0])[:, None], values[:, :-1]], 1)
        loss = reinforce(setup, memory, tokens, values * weight[:, None], rows)
        metrics = {"loss": loss, **weighted_means(final | {"length": lengths - 1, "value_spread": spread}, weight)}
        return with_kl_penalty(metrics, setup, batch, memory, rows.group(tokens))
