"""`D`, as in Yan et al.'s eq. 9, or `log D`, as in Dognin et al."""

from typing import Any

import tensorflow as tf

from hierattn.decoding.rollouts import Scorer
from hierattn.models.base import Tensors
from hierattn.models.flat import FlatDiscriminator
from hierattn.models.rows import Rows
from hierattn.rewards.base import Reward


class DiscriminatorReward(Reward):
    def __init__(self, discriminator: FlatDiscriminator, logarithm: bool) -> None:
        super().__init__()
        self.discriminator, self.activation = discriminator, tf.math.log_sigmoid if logarithm else tf.sigmoid

    def encode(self, regions: Tensors, images: tf.Tensor) -> Any:
        return self.discriminator.encode(regions)

    def _score_rows(self, memory: Any, tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        return self.activation(self.discriminator.score(memory, tokens, rows).logit)

    def _completion_scorer(self, memory: Any, sampled: tf.Tensor) -> Scorer:
        score = self.discriminator.completion_scorer(memory, sampled)
        return lambda *arguments: self.activation(score(*arguments).logit)
