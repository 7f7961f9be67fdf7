"""The encoder settings that a command may leave open: the precision, and the version of the preprocessing."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Collection
from fractions import Fraction
from pathlib import Path
from typing import Any

from hierattn import files
from hierattn.config.schema import BRANCHES, Count, Data, FloatType, GlobalEncoder, LocalEncoder
from hierattn.config.validation import check_value
from hierattn.errors import UserError
from hierattn.runtime import has_bfloat16

EncoderSettings = GlobalEncoder | LocalEncoder
#: The encoders that can compute in bfloat16, beside those of pretrained captioners.
BFLOAT16_ENCODERS = ("resnet50", "detr", "dinov2", "siglip")
#: The version of each encoder's preprocessing, where it is not 1. A stored run needs the pixels that it was trained
#: on, so a change to what an encoder sees gets a new version.
NEWEST_PREPROCESSING = {"resnet152": 2}
#: For each version, how much of a picture's shorter side ResNet-152's central square spans. The authors' spans it all.
RESNET152_SPAN = {1: Fraction(224, 256), 2: Fraction(1)}


def specs(data: Data, branches: Collection[str] = BRANCHES) -> dict[str, EncoderSettings]:
    """The settings of each branch that has an encoder."""
    both: dict[str, EncoderSettings] = {"global": data.global_encoder, "local": data.local_encoder}
    return {branch: spec for branch, spec in both.items() if spec.kind != "none" and branch in branches}


def supports_bfloat16(spec: EncoderSettings) -> bool:
    return spec.kind in BFLOAT16_ENCODERS or (isinstance(spec, GlobalEncoder) and spec.belongs_to_captioner)


def best_precision() -> FloatType:
    if chosen := os.environ.get("HIERATTN_PRECISION"):
        return check_value(FloatType, chosen, "HIERATTN_PRECISION")
    return "bfloat16" if has_bfloat16() and not shutil.which("nvidia-smi") else "float32"


def preprocessing_version(spec: EncoderSettings) -> int:
    newest = NEWEST_PREPROCESSING.get(spec.kind, 1)
    if (spec.preprocessing or 1) > newest:
        raise UserError(f"{spec.kind} has no preprocessing {spec.preprocessing}; the newest here is {newest}")
    return spec.preprocessing or newest


def settle_encoders(data: Data, earlier: Data | None = None) -> Data:
    """Fills in the encoders' unset settings, so that the features match those that exist already.

    It follows the `earlier` run that this one resumes or reuses, or else the records that `data` names. With
    neither, it takes the newest preprocessing and the best precision for this processor.
    """
    recorded = _recorded_encoders(data)
    changes: dict[str, Any] = {}
    for branch in BRANCHES:
        spec = getattr(data, key := f"{branch}_encoder")
        version = preprocessing_version(spec)
        if earlier and getattr(earlier, key).kind == spec.kind:
            version = preprocessing_version(getattr(earlier, key))
        elif recorded.get(branch, {}).get("kind") == spec.kind:
            version = check_value(Count, recorded[branch].get("preprocessing", 1), "the records' preprocessing")
        changes[key] = dataclasses.replace(spec, preprocessing=spec.preprocessing or version)
    if data.precision == "auto":
        if earlier:
            changes["precision"] = earlier.precision
        elif recorded:
            changes["precision"] = "bfloat16" if any("precision" in x for x in recorded.values()) else "float32"
        else:
            changes["precision"] = best_precision() if any(map(supports_bfloat16, specs(data).values())) else "float32"
    return dataclasses.replace(data, **changes)


def _recorded_encoders(data: Data) -> dict[str, dict[str, Any]]:
    """The encoders' identities in the records that `data` names, of which only some shards may exist yet."""
    folder = data.records or (data.root if data.layout == "records" else None)
    for path in sorted(Path(folder).glob("*.json"))[:1] if folder else ():
        with contextlib.suppress(UserError):  # Opening the records will name what is wrong with them.
            return check_value(dict[str, dict[str, Any]], files.read_or_empty(path, dict).get("encoders"), "encoders")
    return {}
