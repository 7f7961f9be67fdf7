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


class SelfCritical(Objective):
    """With `image_mean`, the mean reward of the image's other samples replaces the greedy one's."""

    uses_reward = True

    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        setup, model, limit = self._setup, self._setup.captioner, self._setup.limit
        rows, weight = Grid(*sizes(batch["weight"])), tf.reshape(batch["sample_weight"], [-1])
        by_greedy = setup.phase_as(ScstPhase).baseline != "image_mean"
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
        rewards = self.rewards(batch, captions)
        tokens, reward = rows.flatten(captions[:, : rows.sequences]), rows.flatten(rewards[:, : rows.sequences])
        baseline = tf.gather(rewards[:, -1], rows.image) if by_greedy else rows.flatten(mean_of_others(rewards))
        loss = reinforce(setup, memory, tokens, tf.tile(((reward - baseline) * weight)[:, None], [1, limit]), rows)
        metrics = {"reward": reward, "length": caption_lengths(tokens) - 1}
        return {"loss": loss, **weighted_means(metrics | ({"greedy_reward": baseline} if by_greedy else {}), weight)}
