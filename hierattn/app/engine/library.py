"""Whether the engine is used, and the one place that imports OpenVINO."""

import functools
import importlib
import importlib.util
import os
import sys
from typing import Any, Literal

from hierattn.config.validation import check_value
from hierattn.system.runtime import uses_gpu

VARIABLE = "HIERATTN_ENGINE"
CONVERSION_TOOL = "openvino.tools.ovc"


def is_installed() -> bool:
    return importlib.util.find_spec("openvino") is not None


def is_preferred() -> bool:
    """The engine runs only on the processor, so it gives way where TensorFlow uses a GPU."""
    chosen = check_value(Literal["auto", "openvino", "tensorflow"], os.environ.get(VARIABLE) or "auto", VARIABLE)
    return is_installed() and (chosen == "openvino" or (chosen == "auto" and not uses_gpu()))


@functools.cache
def openvino() -> Any:
    """Imports OpenVINO without its conversion tool, whose import reports to Intel's analytics service.

    OpenVINO treats that tool as optional, and a `None` in `sys.modules` makes it look absent.
    """
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[CONVERSION_TOOL] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    finally:
        del sys.modules[CONVERSION_TOOL]


@functools.cache
def core() -> Any:
    return openvino().Core()
