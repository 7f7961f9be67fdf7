"""What a finished caption earns: a discriminator's score, its logarithm or a constant, plus CIDEr."""

import tensorflow as tf

from hierattn.config.schema import Phase
from hierattn.decoding.rollouts import Scorer
from hierattn.models.discriminators import Discriminator, Prefix
from hierattn.models.network import Tensors
from hierattn.models.packing import caption_lengths
from hierattn.models.rows import Rows, Tiles
from hierattn.training.cider_reward import CiderReward

#: The control's reward: what a discriminator at chance would give.
CONSTANT = 0.5


class Reward:
    """For one batch of images."""

    def __init__(
        self,
        phase: Phase,
        discriminator: Discriminator | None,
        cider: CiderReward | None,
        regions: Tensors,
        images: tf.Tensor,
    ) -> None:
        self.phase, self.cider = phase, cider
        self.discriminator = discriminator if phase.uses_discriminator else None
        self.memory = self.discriminator.encode(regions) if self.discriminator else {}
        self.references = cider.encode(images) if cider else []

    def __call__(self, tokens: tf.Tensor, rows: Rows, prefix: Prefix | None = None) -> tf.Tensor:
        if self.discriminator:
            logit = self.discriminator.judge(self.memory, tokens, rows, prefix=prefix).logit
            total = tf.sigmoid(logit) if self.phase.reward == "discriminator" else tf.math.log_sigmoid(logit)
        else:
            total = tf.fill(tf.shape(tokens)[:1], CONSTANT if self.phase.reward == "constant" else 0.0)
        if self.cider:
            total += self.phase.cider_weight * self.cider.score(self.references, tokens, rows)
        return total

    def of_completions(self, sampled: tf.Tensor) -> Scorer:
        """Scores continuations of `sampled`, whose beginnings the discriminator reads only once."""
        if not self.discriminator:
            return lambda tokens, rows, parent, kept: self(tokens, rows)
        self.memory = self.discriminator.specialize(self.memory)
        states, packing = self.discriminator.read(self.memory, sampled, caption_lengths(sampled))

        def score(tokens: tf.Tensor, rows: Tiles, parent: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
            return self(tokens, rows, Prefix(kept, tf.gather(states, packing.position(parent, kept - 1))))

        return score
