"""The control's reward, whose expected gradient is zero."""

from typing import Any

import tensorflow as tf

from hierattn.models.rows import Rows
from hierattn.rewards.base import Reward

#: What a discriminator at chance would give.
CONSTANT = 0.5


class ConstantReward(Reward):
    def _score_rows(self, memory: Any, tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        return tf.fill(tf.shape(tokens)[:1], CONSTANT)
