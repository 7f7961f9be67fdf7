"""From settings to models."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from hierattn import models
from hierattn.config import extensions, schema
from hierattn.models.base import CaptionModel, Discriminator
from hierattn.models.smolvlm import SmolVLMCaptioner
from hierattn.models.weights import pretrained_variables
from hierattn.pretrained import smolvlm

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
}


@dataclass(frozen=True)
class Dimensions:
    """What the data decides about a model."""

    words: int
    widths: dict[str, int]  # Of each branch's features.
    unknown: bool = False


def _build(config: schema.Model | schema.Discriminator, ours: dict[str, Any], base: type, **given: Any) -> Any:
    if extensions.is_outside(config.kind):
        model = extensions.construct(config.kind, config.code, base, config, **given)
    else:
        kind = ours[config.kind]
        model = kind(**{name: getattr(config, name) for name in extensions.settings_of(kind)}, **given)
    model.build()
    return model


def _smolvlm(config: schema.Model, dimensions: Dimensions, seed: int) -> CaptionModel:
    first_words = smolvlm.first_words() if not config.rank and config.prompt is None else []
    settings = smolvlm.decoder_settings(config.prompt) | dataclasses.asdict(dimensions)
    model = SmolVLMCaptioner(**settings, rank=config.rank, first_words=first_words, seed=seed)
    model.build()
    frozen = pretrained_variables(model)
    for name, value in smolvlm.decoder_weights():
        frozen[name].assign(tf.cast(value, tf.float32))
    return model


def build_captioner(config: schema.Model, dimensions: Dimensions, seed: int = 0) -> CaptionModel:
    if config.kind == "smolvlm":
        return _smolvlm(config, dimensions, seed)
    return _build(config, CAPTIONERS, CaptionModel, **dataclasses.asdict(dimensions), seed=seed)


def build_discriminator(config: schema.Discriminator, dimensions: Dimensions, seed: int = 0) -> Discriminator:
    # The next seed, so that it does not start from the captioner's values where names and shapes coincide.
    return _build(
        config, DISCRIMINATORS, Discriminator, words=dimensions.words, widths=dimensions.widths, seed=seed + 1
    )
