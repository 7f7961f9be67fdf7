"""A caption's length. At a negative weight, it keeps another reward from being gamed with more and more words."""

from typing import Any

import tensorflow as tf

from hierattn.models.ops import caption_lengths
from hierattn.models.rows import Rows
from hierattn.rewards.base import Reward


class LengthReward(Reward):
    def _score_rows(self, memory: Any, tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        return tf.cast(caption_lengths(tokens) - 1, tf.float32)
