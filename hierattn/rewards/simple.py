"""The rewards that never look at the image."""

from typing import Any

import tensorflow as tf

from hierattn.models.ops import caption_lengths
from hierattn.models.rows import Rows
from hierattn.rewards.base import Reward

#: What a discriminator at chance would give.
CONSTANT = 0.5


class ConstantReward(Reward):
    """The control's reward, whose expected gradient is zero."""

    def _score_rows(self, memory: Any, tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        return tf.fill(tf.shape(tokens)[:1], CONSTANT)


class LengthReward(Reward):
    """At a negative weight, it keeps another reward from being gamed with more and more words."""

    def _score_rows(self, memory: Any, tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        return tf.cast(caption_lengths(tokens) - 1, tf.float32)
