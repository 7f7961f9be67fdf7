"""The encoder settings that a command may leave open: the precision, and the version of the preprocessing."""

import contextlib
import dataclasses
import os
from collections.abc import Collection
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from hierattn.config.encoders import GLOBAL_ENCODERS, CaptionersEncoder, EncoderSettings
from hierattn.config.models import BRANCHES, MODELS
from hierattn.config.schema import Data
from hierattn.config.validation import Count, check_value
from hierattn.data.encoders.runners import engine
from hierattn.system import files, seams
from hierattn.system.errors import UserError, suggest
from hierattn.system.processor import has_amx, has_avx2, has_bfloat16, has_vnni
from hierattn.system.runtime import uses_gpu

FeatureType = Literal["float32", "bfloat16", "int8"]
#: The encoders that can compute in bfloat16 and run on the engine, beside those of pretrained captioners.
BFLOAT16_ENCODERS = ("resnet50", "detr", "dinov2", "siglip")
#: They have int8 too, but these only from version 2 of their preprocessing. In a stored int8 run with version 1, they
#: computed in float32. The two versions differ in nothing else.
INT8_FROM_VERSION_2 = ("resnet50", "detr")
#: The version of each encoder's preprocessing, where it is not 1. A stored run needs the pixels that it was trained
#: on, so a change to what an encoder sees gets a new version.
NEWEST_PREPROCESSING = {"resnet152": 2} | dict.fromkeys(INT8_FROM_VERSION_2, 2)
#: For each version, how much of a picture's shorter side ResNet-152's central square spans. The authors' spans it all.
RESNET152_SPAN = {1: Fraction(224, 256), 2: Fraction(1)}


def specs(data: Data, branches: Collection[str]) -> dict[str, EncoderSettings]:
    """The encoders of those branches."""
    return {branch: spec for branch, spec in data.encoders.items() if branch in branches}


def find_pretrained(name: str, setting: str) -> Any:
    """The family of a pretrained captioner, which also has the `identity` of its encoder, and `build_encoder`."""

    def refuse(name: str, setting: str) -> Any:
        ours = (MODELS if setting == "model.kind" else GLOBAL_ENCODERS).classes
        raise UserError(f"{setting} cannot be {name!r:.60}; {suggest(name, ours)}")

    return seams.pretrained_family.get(refuse)(name, setting)


def supports_bfloat16(spec: EncoderSettings) -> bool:
    return spec.kind in BFLOAT16_ENCODERS or isinstance(spec, CaptionersEncoder)


def supports_int8(spec: EncoderSettings) -> bool:
    return preprocessing_version(spec) >= 2 if spec.kind in INT8_FROM_VERSION_2 else supports_bfloat16(spec)


def precision_of(spec: EncoderSettings, wanted: str) -> str:
    """An encoder that lacks the wanted precision computes in float32."""
    is_supported = supports_int8(spec) if wanted == "int8" else supports_bfloat16(spec)
    return wanted if is_supported else "float32"


def best_precision(allows_int8: bool = False) -> FeatureType:
    chosen = check_value(FeatureType | None, os.environ.get("HIERATTN_PRECISION") or None, "HIERATTN_PRECISION")
    if chosen in ("float32", "bfloat16"):
        return chosen
    if allows_int8 and (chosen or engine().is_preferred()):
        return "int8"
    return "bfloat16" if has_bfloat16() and not uses_gpu() else "float32"


def int8_is_quicker() -> bool:
    """With AVX2, it was timed as quicker than float32.

    VNNI multiplies twice as many bytes at once as bfloat16 values, so it should win there too, unless there is AMX.
    """
    return has_avx2() and (not has_bfloat16() or (has_vnni() and not has_amx()))


def best_precision_for(data: Data) -> FeatureType:
    in_int8 = [supports_int8(spec) for spec in data.encoders.values() if supports_bfloat16(spec)]
    # In an int8 run, an encoder that lacks int8 would lose its bfloat16.
    is_quicker = int8_is_quicker() and (all(in_int8) if has_bfloat16() else any(in_int8))
    return best_precision(allows_int8=isinstance(data.global_encoder, CaptionersEncoder) or is_quicker)


def runs_on_engine(spec: EncoderSettings, wanted: str) -> bool:
    """Only the engine has int8. Only TensorFlow imitates bfloat16 on a processor that lacks it."""
    precision = precision_of(spec, wanted)
    if precision == "int8":
        if not engine().is_installed():
            raise UserError(f"the int8 features of {spec.kind} need OpenVINO; pip install openvino")
        return True
    return supports_bfloat16(spec) and engine().is_preferred() and (precision == "float32" or has_bfloat16())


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
            named = next((x["precision"] for x in recorded.values() if "precision" in x), "float32")
            changes["precision"] = check_value(FeatureType, named, "the records' precision")
        elif any(map(supports_bfloat16, data.encoders.values())):
            changes["precision"] = best_precision_for(dataclasses.replace(data, **changes))
        else:
            changes["precision"] = "float32"
    return dataclasses.replace(data, **changes)


def _recorded_encoders(data: Data) -> dict[str, dict[str, Any]]:
    """The encoders' identities in the records that `data` names, of which only some shards may exist yet."""
    folder = data.records or (data.root if data.layout == "records" else None)
    for path in sorted(Path(folder).glob("*.json"))[:1] if folder else ():
        with contextlib.suppress(UserError):  # Opening the records will name what is wrong with them.
            return check_value(dict[str, dict[str, Any]], files.read_or_empty(path, dict).get("encoders"), "encoders")
    return {}
