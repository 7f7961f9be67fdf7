"""`data.precision: auto`: the encoders compute in bfloat16 where the processor has instructions for it."""

import contextlib
import dataclasses
import functools
import os
import re
import shutil
from pathlib import Path

from hierattn import files
from hierattn.config.convert import check_value
from hierattn.config.schema import Data, Precision
from hierattn.errors import UserError

#: The encoders that have a bfloat16 form.
KINDS = ("resnet50", "detr", "dinov2", "siglip", "smolvlm")


@functools.cache
def has_bfloat16() -> bool:
    """Only Linux is asked, and only about x86."""
    with contextlib.suppress(OSError):
        return bool(re.search(r"\b(avx512|amx)_bf16\b", Path("/proc/cpuinfo").read_text(encoding="utf-8")))
    return False


def best_precision() -> Precision:
    if chosen := os.environ.get("HIERATTN_PRECISION"):
        return check_value(Precision, chosen, "HIERATTN_PRECISION")
    return "bfloat16" if has_bfloat16() and not shutil.which("nvidia-smi") else "float32"


def settled(data: Data, earlier: Data | None = None) -> Data:
    """`auto` follows the `earlier` run that this one resumes or reuses, and any records that `data` names."""
    if data.precision != "auto":
        return data
    if earlier:
        return dataclasses.replace(data, precision=earlier.precision)
    if data.layout == "records" or not {data.global_encoder.kind, data.local_encoder.kind} & set(KINDS):
        return dataclasses.replace(data, precision="float32")
    for path in sorted(Path(data.records).glob("*.json"))[:1] if data.records else ():
        with contextlib.suppress(UserError, KeyError, TypeError, AttributeError):
            rounded = any("precision" in identity for identity in files.read_json(path)["encoders"].values())
            return dataclasses.replace(data, precision="bfloat16" if rounded else "float32")
    return dataclasses.replace(data, precision=best_precision())
