"""Captioners and discriminators, as Keras models. Nothing here knows of runs or training.

Shapes: B images, R regions, D feature width, S sequences for each image, T steps, U units, V words.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

_MODULES = ("base", "yan.model", "dognin.model", "discriminators.model")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a family's tokenizer and presets can be read without TensorFlow."""
    if name not in __all__:
        raise AttributeError(f"module 'hierattn.models' has no attribute {name!r}")
    modules = [importlib.import_module(f"hierattn.models.{module}") for module in _MODULES]
    return next(getattr(module, name) for module in modules if hasattr(module, name))
