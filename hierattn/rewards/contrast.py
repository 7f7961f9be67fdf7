"""A caption earns `log p(image | caption)` among rival images, so that words which suit any image earn nothing."""

import numpy as np
import tensorflow as tf

from hierattn.config.models import SIGLIP_BRANCH
from hierattn.decoding.rollouts import Scorer
from hierattn.layers.masking import NEVER
from hierattn.models.base import Scores, Tensors
from hierattn.models.flat import FlatDiscriminator
from hierattn.models.rows import Rows
from hierattn.rewards.base import Reward


def log_share(own: tf.Tensor, others: tf.Tensor, is_own: tf.Tensor) -> tf.Tensor:
    """The log-softmax of the logits `own` `[rows]` among `others` `[rows, N]`, without those that are `is_own`."""
    return own - tf.reduce_logsumexp(tf.concat([own[:, None], tf.where(is_own, NEVER, others)], 1), 1)


class ContrastReward(Reward):
    """The rivals are the batch's other images, and the first training images, whose vectors are `rivals` `[N, D]`."""

    def __init__(self, discriminator: FlatDiscriminator, rivals: np.ndarray, temperature: float) -> None:
        super().__init__()
        self.discriminator, self.rivals, self.temperature = discriminator, tf.constant(rivals, tf.float32), temperature

    def encode(self, regions: Tensors, images: tf.Tensor) -> Tensors:
        """The batch's images come first, so a row's own image is found at its place in the batch."""
        # A batch's image that is also among the first ones counts twice for the others, which changes little.
        vectors = tf.concat([regions[SIGLIP_BRANCH], self.rivals[:, None]], 0)
        numbers = tf.concat([images, tf.range(len(self.rivals))], 0)
        everyone = self.discriminator.encode({SIGLIP_BRANCH: vectors})
        return {"batch": self.discriminator.encode(regions), "everyone": everyone, "numbers": numbers}

    def _contrast(self, memory: Tensors, scores: Scores, rows: Rows) -> tf.Tensor:
        everyone, numbers = memory["everyone"], memory["numbers"]
        others = tf.matmul(scores.embeddings[1], everyone["image"], transpose_b=True) + everyone["bias"]
        is_own = tf.equal(tf.gather(numbers, rows.image)[:, None], numbers)
        return log_share(scores.logit / self.temperature, others / self.temperature, is_own)

    def _score_rows(self, memory: Tensors, tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        return self._contrast(memory, self.discriminator.score(memory["batch"], tokens, rows), rows)

    def _completion_scorer(self, memory: Tensors, sampled: tf.Tensor) -> Scorer:
        score = self.discriminator.completion_scorer(memory["batch"], sampled)
        return lambda tokens, rows, parent, kept: self._contrast(memory, score(tokens, rows, parent, kept), rows)
