"""One compiled update: an objective's gradients on every replica, summed, clipped and applied."""

from collections.abc import Callable

import tensorflow as tf

from hierattn.data.records.batches import Batch
from hierattn.data.text.tokens import NULL
from hierattn.models.base import Tensors
from hierattn.models.fused_ops import tracing_options
from hierattn.models.ops import fold
from hierattn.models.precision import Precision
from hierattn.models.randomness import random_states, reseed
from hierattn.system.errors import UserError
from hierattn.system.runtime import has_xla
from hierattn.training.adam import Adam
from hierattn.training.objectives.base import Setup, gradients
from hierattn.training.objectives.build import build_objective


def add_weights(batch: Batch) -> Batch:
    """Adds each caption's share of the batch, and another image's captions as mismatches."""

    def shares(present: tf.Tensor) -> tf.Tensor:
        present = tf.cast(present, tf.float32)
        return present / tf.maximum(tf.reduce_sum(present), 1.0)

    present = tf.not_equal(batch["captions"][..., 0], NULL)
    differs = tf.not_equal(batch["image"], tf.roll(batch["image"], 1, 0))[:, None]
    return batch | {
        "weight": shares(present),
        "sample_weight": shares(present | tf.reduce_any(present, 1, keepdims=True)),
        "other_captions": tf.roll(batch["captions"], 1, 0),
        "other_weight": shares(tf.roll(present, 1, 0) & differs),
    }


class Update:
    def __init__(self, setup: Setup, objective: str, strategy: tf.distribute.Strategy | None = None) -> None:
        self.setup, self.objective = setup, build_objective(setup, objective)
        self.strategy = strategy or tf.distribute.get_strategy()
        self.model = self.objective.model
        if not self.model.trainable_weights:
            raise UserError(f"{type(self.model).__name__} has no trainable weights, so {objective} cannot train it")
        with self.strategy.scope():
            self.adam = Adam(self.objective.trained_weights())
            self.random_states = random_states(self.model)
        self.compiled: Callable[..., Tensors] = tf.function(self._update, autograph=False)

    def __call__(self, batch: Batch, seed: int, number: int, rate: float) -> Tensors:
        """Update `number`, counted from 1. All its randomness derives from that and `seed`."""
        return self.compiled(batch, tf.constant([seed, number], tf.int64), tf.constant(rate, tf.float32))

    def _replica(self, batch: Batch, seed: tf.Tensor) -> tuple[Tensors, Tensors]:
        context = tf.distribute.get_replica_context()
        if (replicas := context.num_replicas_in_sync) > 1:
            index = context.replica_id_in_sync_group
            batch = {
                k: tf.reshape(x, [replicas, x.shape[0] // replicas, *x.shape[1:]])[index] for k, x in batch.items()
            }
            seed = fold(seed, index)
        return gradients(self.objective, batch, seed)

    def _update(self, batch: Batch, seed: tf.Tensor, rate: tf.Tensor) -> Tensors:
        runtime, strategy = self.setup.config.runtime, self.strategy
        uses_xla = runtime.xla and has_xla()
        with strategy.scope(), tracing_options(Precision.named(runtime.precision), uses_xla):
            reseed(self.random_states, seed)
            found, metrics = strategy.run(self._replica, (add_weights(batch), fold(seed, 0)))
            # One reduction for everything, so that workers cannot order theirs differently.
            weights = self.adam.weights
            pairs = [(found[name], weight) for name, weight in weights.items()]
            pairs += [(x, pairs[0][1]) for x in metrics.values()]
            summed = [
                strategy.experimental_local_results(x)[0] for x in strategy.extended.batch_reduce_to("SUM", pairs)
            ]
            found, metrics = (
                dict(zip(weights, summed, strict=False)),
                dict(zip(metrics, summed[len(weights) :], strict=True)),
            )
            norm = tf.sqrt(2 * tf.reduce_sum([tf.nn.l2_loss(gradient) for gradient in found.values()]))
            if limit := self.setup.phase.clip_norm:
                scale = limit / tf.maximum(norm, limit)
                found = {name: gradient * scale for name, gradient in found.items()}
            self.adam.apply(found, rate, seed[1])
        if (squares := metrics.pop("logit_gradient_squares", None)) is not None:
            metrics["logit_gradient_norm"] = tf.sqrt(squares)
        return metrics | {"gradient_norm": norm}
