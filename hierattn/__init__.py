"""Image captioning in TensorFlow. These names, `hierattn.layers` and `hierattn.models` are the public interface."""

import importlib
from typing import TYPE_CHECKING, Any

from hierattn.assembly import join_application
from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.app.captioning.captioner import Captioner
    from hierattn.app.captioning.description import Description
    from hierattn.app.captioning.discriminator import load_discriminator
    from hierattn.cli.functions import evaluate, score, study, train
    from hierattn.data.records.writing import Example, write_records
    from hierattn.metrics.own import Metric
    from hierattn.models.base import CaptionModel, Discriminator
    from hierattn.models.encoder import Encoder
    from hierattn.rewards.base import Reward
    from hierattn.training.objectives.base import Objective

__all__ = [
    "CaptionModel",
    "Captioner",
    "Description",
    "Discriminator",
    "Encoder",
    "Example",
    "Metric",
    "Objective",
    "Reward",
    "UserError",
    "evaluate",
    "load_discriminator",
    "score",
    "study",
    "train",
    "write_records",
]

_MODULES = {
    "CaptionModel": "models.base",
    "Captioner": "app.captioning.captioner",
    "Description": "app.captioning.description",
    "Discriminator": "models.base",
    "Encoder": "models.encoder",
    "Example": "data.records.writing",
    "Metric": "metrics.own",
    "Objective": "training.objectives.base",
    "Reward": "rewards.base",
    "evaluate": "cli.functions",
    "load_discriminator": "app.captioning.discriminator",
    "score": "cli.functions",
    "study": "cli.functions",
    "train": "cli.functions",
    "write_records": "data.records.writing",
}

join_application()


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` and scoring never wait for TensorFlow."""
    if name in ("layers", "models"):
        return importlib.import_module(f"hierattn.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'hierattn' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hierattn.{_MODULES[name]}"), name)
