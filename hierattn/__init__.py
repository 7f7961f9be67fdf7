"""Image captioning in TensorFlow. The names below are the whole public Python interface."""

import importlib
from typing import TYPE_CHECKING, Any

from hierattn.errors import UserError

if TYPE_CHECKING:
    from hierattn.captioner import Captioner, Description
    from hierattn.data.records import Example, write_records

__all__ = ["Captioner", "Description", "Example", "UserError", "write_records"]

_MODULES = {
    "Captioner": "captioner",
    "Description": "captioner",
    "Example": "data.records",
    "write_records": "data.records",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` and scoring never wait for TensorFlow."""
    if name not in _MODULES:
        raise AttributeError(f"module 'hierattn' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hierattn.{_MODULES[name]}"), name)
