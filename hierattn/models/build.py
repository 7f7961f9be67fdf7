"""Builds the models that start from random weights, from their settings."""

import dataclasses
from typing import Any

from hierattn import models
from hierattn.config import extensions
from hierattn.config.models import (
    DiscriminatorSettings,
    ModelSettings,
    OutsideDiscriminatorSettings,
    OutsideModelSettings,
)
from hierattn.models.base import CaptionModel, Dimensions, Discriminator
from hierattn.models.discriminators.siglip import DistilledSiglipDiscriminator, SiglipDiscriminator

CAPTIONERS = {
    "hierarchical": models.HierarchicalCaptioner,
    "global": models.GlobalCaptioner,
    "local": models.LocalCaptioner,
    "non_attentional": models.NonAttentionalCaptioner,
    "att2all": models.Att2AllCaptioner,
    "sentinel": models.SentinelCaptioner,
    "context_aware": models.ContextAwareCaptioner,
}
DISCRIMINATORS = {
    "sentence": models.SentenceDiscriminator,
    "global_coherence": models.CoherenceDiscriminator,
    "global_local_coherence": models.GlobalLocalCoherenceDiscriminator,
    "joint_embedding": models.CoherenceDiscriminator,
    "co_attention": models.CoAttentionDiscriminator,
    "siglip": SiglipDiscriminator,
    "siglip_distilled": DistilledSiglipDiscriminator,
}


def _build(config: ModelSettings | DiscriminatorSettings, ours: dict[str, Any], base: type, **given: Any) -> Any:
    if isinstance(config, OutsideModelSettings | OutsideDiscriminatorSettings):
        model = extensions.construct(config.kind, config.code, base, config, **given)
    else:
        known = extensions.settings_of(ours[config.kind])
        model = ours[config.kind](**{key: x for key, x in vars(config).items() if key in known}, **given)
    model.build()
    return model


def build_captioner(config: ModelSettings, dimensions: Dimensions, seed: int = 0) -> CaptionModel:
    return _build(config, CAPTIONERS, CaptionModel, **dataclasses.asdict(dimensions), seed=seed)


def build_discriminator(
    config: DiscriminatorSettings, dimensions: Dimensions, seed: int = 0, **given: Any
) -> Discriminator:
    """`given` has what SigLIP's discriminators take from the pretrained model."""
    # It takes the next seed, so that it does not start from the captioner's values where names and shapes coincide.
    return _build(
        config, DISCRIMINATORS, Discriminator, words=dimensions.words, widths=dimensions.widths, seed=seed + 1, **given
    )
