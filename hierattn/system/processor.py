"""Which of the instructions that speed up a network this processor has."""

import contextlib
import functools
import platform
import re
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.system import seams

CPUINFO = Path("/proc/cpuinfo")


@functools.cache
def processor_flags() -> list[str]:
    """Linux lists them all. Elsewhere NumPy knows AVX2 and AVX-512's VNNI, and OpenVINO knows bfloat16."""
    with contextlib.suppress(OSError):
        if found := re.search(r"^flags\s*:(.*)", CPUINFO.read_text(encoding="utf-8"), re.MULTILINE):
            return found[1].split()
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return []
    compiled = (np._core if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else np.core)._multiarray_umath  # type: ignore[attr-defined]
    names = {"AVX2": "avx2", "AVX512VNNI": "avx512_vnni"}
    flags = [flag for name, flag in names.items() if compiled.__cpu_features__.get(name)]
    engine: Any = seams.engine.get(None)
    if engine and engine.has_bfloat16():
        flags.append("avx512_bf16")
    return flags


def has_avx2() -> bool:
    return "avx2" in processor_flags()


def has_vnni() -> bool:
    """True if the processor multiplies bytes and adds them up in one instruction, which Intel calls VNNI."""
    return "avx512_vnni" in processor_flags() or "avx_vnni" in processor_flags()


def has_amx() -> bool:
    """True if the processor has Intel's units for whole matrices."""
    return "amx_bf16" in processor_flags()


def has_bfloat16() -> bool:
    return "avx512_bf16" in processor_flags() or has_amx()
