"""A phase's whole reward: the weighted sum of its terms."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.config import extensions
from hierattn.config.phases import RewardedPhase, RewardTerm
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
    def __init__(self, terms: Sequence[tuple[str, float, Reward]]) -> None:
        """Each term has a name, a weight and a reward."""
        super().__init__()
        self.names, self.weights, self.rewards = zip(*terms, strict=True)

    def _sum(self, scores: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.add_n([weight * score for weight, score in zip(self.weights, scores, strict=True)])

    def encode(self, regions: Tensors, images: tf.Tensor) -> list[Any]:
        return [reward.encode(regions, images) for reward in self.rewards]

    def with_terms(self, memory: list[Any], tokens: tf.Tensor, rows: Rows) -> Tensors:
        """The `reward` of each row. If there are several terms, each is given too, before its weight."""
        scores = [r._score_rows(own, tokens, rows) for r, own in zip(self.rewards, memory, strict=True)]
        terms = {f"reward_{name}": score for name, score in zip(self.names, scores, strict=True)}
        return {"reward": self._sum(scores)} | (terms if len(terms) > 1 else {})

    def _score_rows(self, memory: list[Any], tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        return self.with_terms(memory, tokens, rows)["reward"]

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
    image_paths: Sequence[Path] = (),
) -> WeightedSum:
    def build(term: RewardTerm) -> Reward:
        if is_outside(term.kind):
            supplied = {"vocabulary": vocabulary, "references": references, "image_paths": image_paths}
            return extensions.construct(term.kind, term.code, Reward, **supplied)
        if term.kind == "constant":
            return ConstantReward()
        if term.kind == "length":
            return LengthReward()
        if term.kind == "cider":
            assert vocabulary is not None
            return (CiderReward if vocabulary.tokens_are_words else DecodedCiderReward)(references, vocabulary)
        if term.kind == "retrieval":
            assert vocabulary is not None and image_vectors is not None
            return RetrievalReward(vocabulary, references, image_vectors)
        assert discriminator is not None
        if term.kind == "contrast":
            assert siglip_vectors is not None
            return ContrastReward(discriminator, siglip_vectors[: phase.rivals], phase.temperature)
        return DiscriminatorReward(discriminator, term.kind == "log_discriminator")

    return WeightedSum([(name, term.weight, build(term)) for name, term in phase.terms])
