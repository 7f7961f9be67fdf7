"""Dognin et al., fig. 3: a sample's reward, less that of the greedy caption, weighs its `log p`."""

import tensorflow as tf

from hierattn.config.phases import ScstPhase
from hierattn.data.records.batches import Batch, regions_of
from hierattn.decoding.decode import decode, pad_steps
from hierattn.decoding.sampling import greedy, sampler
from hierattn.models.base import Tensors
from hierattn.models.ops import caption_lengths, sizes
from hierattn.models.rows import Grid
from hierattn.training.objectives.base import Objective, mean_of_others, no_gradient, reinforce, weighted_means
from hierattn.training.objectives.kl import with_kl_penalty


class SelfCritical(Objective):
    """With `image_mean`, the mean reward of the image's other samples replaces the greedy one's.

    With `grpo`, an image's rewards are standardised (Shao et al., 2024).
    """

    uses_reward = True

    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        setup, model, limit = self._setup, self._setup.captioner, self._setup.limit
        rows, weight = Grid(*sizes(batch["weight"])), tf.reshape(batch["sample_weight"], [-1])
        baseline = setup.phase_as(ScstPhase).baseline
        by_greedy = baseline == "none"
        both = Grid(rows.images, rows.sequences + by_greedy)  # The greedy row is each image's last.
        draw = sampler(seed, limit=limit)

        def choose(logits: tf.Tensor, step: tf.Tensor, live: tf.Tensor) -> tf.Tensor:
            is_greedy = tf.equal(live % both.sequences, rows.sequences) & (step + 1 < limit)
            return tf.where(is_greedy, greedy(logits, step, live), draw(logits, step, live))

        memory = model.encode(regions_of(batch))
        with no_gradient():
            specialized = model.specialize(memory, 12 * both.sequences)
            decoded = decode(model, specialized, both, choose if by_greedy else draw, limit)
            captions = both.group(pad_steps(decoded.tokens, limit))
        terms = self._rewards_with_terms(batch, captions)
        tokens, rewards = rows.flatten(captions[:, : rows.sequences]), terms["reward"][:, : rows.sequences]
        metrics = {name: rows.flatten(x[:, : rows.sequences]) for name, x in terms.items()}
        if by_greedy:
            advantages = rewards - terms["reward"][:, -1:]
            metrics["greedy_reward"] = tf.gather(terms["reward"][:, -1], rows.image)
        elif baseline == "image_mean":
            advantages = rewards - mean_of_others(rewards)
        else:
            advantages = standardized(rewards)
        loss = reinforce(setup, memory, tokens, tf.tile((rows.flatten(advantages) * weight)[:, None], [1, limit]), rows)
        metrics = {"loss": loss, **weighted_means(metrics | {"length": caption_lengths(tokens) - 1}, weight)}
        return with_kl_penalty(metrics, setup, batch, memory, rows.group(tokens))


def standardized(rewards: tf.Tensor) -> tf.Tensor:
    """Each image's rewards `[B, S]`, less their mean and over their sample deviation. Equal rewards give zeros."""
    centred = rewards - tf.reduce_mean(rewards, 1, keepdims=True)
    variance = tf.reduce_sum(tf.square(centred), 1, keepdims=True) / tf.cast(tf.shape(rewards)[1] - 1, tf.float32)
    return centred / (tf.sqrt(variance) + 1e-4)
