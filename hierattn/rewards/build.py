"""A phase's whole reward: the one that it names, plus CIDEr, retrieval and length at their weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.config import extensions
from hierattn.config.phases import RewardedPhase
from hierattn.config.trees import is_outside
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.decoding.rollouts import Scorer
from hierattn.models.base import Tensors
from hierattn.models.flat import FlatDiscriminator
from hierattn.models.rows import Rows
from hierattn.rewards.base import Reward
from hierattn.rewards.cider import CiderReward, DecodedCiderReward
from hierattn.rewards.contrast import ContrastReward
from hierattn.rewards.discriminator import DiscriminatorReward
from hierattn.rewards.retrieval import RetrievalReward
from hierattn.rewards.simple import ConstantReward, LengthReward


class WeightedSum(Reward):
    def __init__(self, terms: Sequence[tuple[float, Reward]]) -> None:
        super().__init__()
        self.weights, self.rewards = zip(*terms, strict=True)

    def _sum(self, scores: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.add_n([weight * score for weight, score in zip(self.weights, scores, strict=True)])

    def encode(self, regions: Tensors, images: tf.Tensor) -> list[Any]:
        return [reward.encode(regions, images) for reward in self.rewards]

    def _score_rows(self, memory: list[Any], tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        return self._sum([r._score_rows(own, tokens, rows) for r, own in zip(self.rewards, memory, strict=True)])

    def _completion_scorer(self, memory: list[Any], sampled: tf.Tensor) -> Scorer:
        scorers = [r._completion_scorer(own, sampled) for r, own in zip(self.rewards, memory, strict=True)]
        return lambda *arguments: self._sum([scorer(*arguments) for scorer in scorers])


def build_reward(
    phase: RewardedPhase,
    discriminator: FlatDiscriminator | None,
    vocabulary: Vocabulary | None,
    references: Sequence[Sequence[str]],
    image_vectors: np.ndarray | None,
    siglip_vectors: np.ndarray | None = None,
) -> Reward:
    terms: list[tuple[float, Reward]] = []
    if is_outside(phase.reward):
        own = extensions.construct(
            phase.reward, phase.reward_code, Reward, vocabulary=vocabulary, references=references
        )
        terms.append((1.0, own))
    elif phase.reward == "constant":
        terms.append((1.0, ConstantReward()))
    elif phase.reward == "contrast":
        assert discriminator is not None and siglip_vectors is not None
        terms.append((1.0, ContrastReward(discriminator, siglip_vectors[: phase.rivals], phase.temperature)))
    elif phase.reward != "none":
        assert discriminator is not None
        terms.append((1.0, DiscriminatorReward(discriminator, phase.reward == "log_discriminator")))
    if phase.cider_weight:
        assert vocabulary is not None
        kind = CiderReward if vocabulary.tokens_are_words else DecodedCiderReward
        terms.append((phase.cider_weight, kind(references, vocabulary)))
    if phase.retrieval_weight:
        assert vocabulary is not None and image_vectors is not None
        terms.append((phase.retrieval_weight, RetrievalReward(vocabulary, references, image_vectors)))
    if phase.word_cost:
        terms.append((-phase.word_cost, LengthReward()))
    return WeightedSum(terms)
