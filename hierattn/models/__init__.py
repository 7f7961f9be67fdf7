"""Captioners and discriminators, as Keras models. Nothing here knows of runs or training.

Shapes: B images, R regions, D feature width, S sequences for each image, T steps, U units, V words.
"""

from hierattn.models.base import CaptionModel, Discriminator, Scores
from hierattn.models.discriminators.model import (
    CoAttentionDiscriminator,
    CoherenceDiscriminator,
    GlobalLocalCoherenceDiscriminator,
    SentenceDiscriminator,
)
from hierattn.models.dognin.model import (
    Att2AllCaptioner,
    ContextAwareCaptioner,
    NonAttentionalCaptioner,
    SentinelCaptioner,
)
from hierattn.models.yan.model import GlobalCaptioner, HierarchicalCaptioner, LocalCaptioner

__all__ = [
    "Att2AllCaptioner",
    "CaptionModel",
    "CoAttentionDiscriminator",
    "CoherenceDiscriminator",
    "ContextAwareCaptioner",
    "Discriminator",
    "GlobalCaptioner",
    "GlobalLocalCoherenceDiscriminator",
    "HierarchicalCaptioner",
    "LocalCaptioner",
    "NonAttentionalCaptioner",
    "Scores",
    "SentenceDiscriminator",
    "SentinelCaptioner",
]
