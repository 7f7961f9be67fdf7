"""A fused form stands in only for the very model that it was tested against. Any other gets the plain form."""

import functools
import hashlib
import inspect
import sys
from pathlib import Path
from typing import Any

import keras

from hierattn.console import say
from hierattn.models import discriminators, dognin, yan
from hierattn.models.base import CaptionModel, Discriminator, Network
from hierattn.models.forms import CaptionerForm, DiscriminatorForm
from hierattn.models.fused.discriminators import FusedCoAttention, FusedCoherence, FusedSentence
from hierattn.models.fused.dognin import FusedAtt2All, FusedContextAware, FusedNonAttentional, FusedSentinel
from hierattn.models.fused.yan import FusedHierarchical
from hierattn.models.weights import attributes

FUSED: dict[type, type] = {
    yan.HierarchicalCaptioner: FusedHierarchical,
    yan.GlobalCaptioner: FusedHierarchical,
    yan.LocalCaptioner: FusedHierarchical,
    dognin.NonAttentionalCaptioner: FusedNonAttentional,
    dognin.Att2AllCaptioner: FusedAtt2All,
    dognin.SentinelCaptioner: FusedSentinel,
    dognin.ContextAwareCaptioner: FusedContextAware,
    discriminators.SentenceDiscriminator: FusedSentence,
    discriminators.CoherenceDiscriminator: FusedCoherence,
    discriminators.GlobalLocalCoherenceDiscriminator: FusedCoherence,
    discriminators.CoAttentionDiscriminator: FusedCoAttention,
}
#: The files of the plain form, as the fused forms were last tested against them. After an edit, bring
#: the fused form into line and put the new digest here; `tests/models/test_fused.py` prints it.
TESTED = {
    "hierattn.layers.attention": "758d48d0f882",
    "hierattn.layers.cells": "b25c9bad0c2f",
    "hierattn.layers.core": "09c1be7c9de2",
    "hierattn.layers.masking": "390213623b75",
    "hierattn.layers.output": "c299de523500",
    "hierattn.models.base": "cdf7c864b1c0",
    "hierattn.models.discriminators": "5f0b6933ecd4",
    "hierattn.models.dognin": "d7b1e23223a6",
    "hierattn.models.yan": "d5b17c68d8b8",
}


def source_digest(module: str) -> str:
    text = Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@functools.cache
def _is_edited(module: str) -> bool:
    if edited := source_digest(module) != TESTED.get(module):
        say(f"{module} has been edited, so its models run in their plain form, which is slower.")
    return edited


def _structure(layer: keras.layers.Layer) -> dict[str, Any]:
    """The tree of layers, by type."""
    sublayers = {path: _structure(x) for path, x in attributes(layer) if isinstance(x, keras.layers.Layer)}
    return sublayers | {"": (type(layer), layer.activity_regularizer, layer.compute_dtype)}


def _is_patched(layer: keras.layers.Layer) -> bool:
    """True if a method has been replaced, on the layer or on one of its classes, or if their files have changed."""
    for kind in (kind for kind in type(layer).__mro__ if kind.__module__.startswith("hierattn.")):
        for name, method in vars(kind).items():
            if inspect.isfunction(method) and not name.startswith("__") and name != "build":  # Keras wraps `build`.
                if name in vars(layer) or inspect.unwrap(method).__module__ != kind.__module__:
                    return True
        if _is_edited(kind.__module__):
            return True
    return any(_is_patched(x) for _, x in attributes(layer) if isinstance(x, keras.layers.Layer))


def _fused(model: Network) -> Any:
    if type(model) not in FUSED or _is_patched(model) or _is_edited("hierattn.layers.masking"):
        return None
    return FUSED[type(model)] if _structure(model) == _structure(type(model)(**model.get_config())) else None


def captioner_form(model: CaptionModel, fused: bool = True) -> CaptionerForm:
    model.build()
    return ((fused and _fused(model)) or CaptionerForm)(model)


def discriminator_form(model: Discriminator, fused: bool = True) -> DiscriminatorForm:
    model.build()
    return ((fused and _fused(model)) or DiscriminatorForm)(model)
