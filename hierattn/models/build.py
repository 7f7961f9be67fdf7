"""From settings to models."""

from hierattn.config import schema
from hierattn.models.discriminators import (
    CoAttentionDiscriminator,
    CoherenceDiscriminator,
    Discriminator,
    SentenceDiscriminator,
)
from hierattn.models.dognin import Att2All, NonAttentional, Sentinel
from hierattn.models.hierarchical import HierarchicalCaptioner
from hierattn.models.interface import CaptionModel, Dimensions


def build_captioner(config: schema.Model, dimensions: Dimensions, seed: int = 0) -> CaptionModel:
    if config.kind in schema.YAN_KINDS:
        return HierarchicalCaptioner(config, dimensions, seed)
    if config.kind == "non_attentional":
        return NonAttentional(config, dimensions, seed)
    if config.kind == "att2all":
        return Att2All(config, dimensions, seed)
    return Sentinel(config, dimensions, seed)


def build_discriminator(config: schema.Discriminator, dimensions: Dimensions, seed: int = 0) -> Discriminator | None:
    if config.kind == "none":
        return None
    if config.kind == "sentence":
        return SentenceDiscriminator(config.units, dimensions, seed)
    if config.kind == "co_attention":
        return CoAttentionDiscriminator(config.units, dimensions, seed)
    return CoherenceDiscriminator(config.units, dimensions, config.branches, seed)
