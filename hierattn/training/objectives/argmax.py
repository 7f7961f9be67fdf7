"""The generator's update as the commented-out calls in Yan et al.'s release wire it, with no sample and no roll-out.

The fake caption is the likeliest word at each step under teacher forcing, and its reward weighs all its words.
"""

import tensorflow as tf

from hierattn.data.records.batches import Batch, regions_of
from hierattn.data.text.tokens import END, NULL
from hierattn.models.base import Tensors
from hierattn.models.ops import caption_lengths, cross_entropy, sizes
from hierattn.training.objectives.base import Objective, Setup, weighted_means, with_gradient_norm


def argmax_captions(setup: Setup, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
    """The fake captions `[B, S, T]`, and each word's log-probability given the real words before it.

    A fake ends at its first END, or else where the real caption does.
    """
    captioner, real = setup.captioner, batch["captions"]
    logits, index, _ = captioner.teacher_force(captioner.encode(regions_of(batch)), real)
    logits = with_gradient_norm(logits) + captioner.banned
    words = tf.argmax(logits, 1, tf.int32)
    words = tf.where(tf.equal(tf.gather(tf.reshape(real, [-1]), index), END), END, words)
    errors = cross_entropy(words, logits)
    words, errors = (
        tf.reshape(tf.scatter_nd(index[:, None], x, [tf.size(real)]), sizes(real)) for x in (words, errors)
    )
    has_ended = tf.cumsum(tf.cast(tf.equal(words, END), tf.int32), 2, exclusive=True) > 0
    return tf.where(has_ended, NULL, words), tf.where(has_ended, 0.0, -errors)


class ArgmaxGradient(Objective):
    uses_reward = True

    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        fakes, log_probabilities = argmax_captions(self._setup, batch)
        rewards = self._rewards_with_terms(batch, fakes)
        loss = -tf.reduce_sum(batch["weight"] * rewards["reward"] * tf.reduce_sum(log_probabilities, 2))
        metrics = rewards | {"length": caption_lengths(fakes) - 1}
        return {"loss": loss, **weighted_means(metrics, batch["weight"])}
