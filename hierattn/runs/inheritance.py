"""What a run takes from the run that it starts from: the settings that the weights fix."""

import dataclasses
import fnmatch
from collections.abc import Mapping
from typing import Any

from hierattn.config.models import MODELS, AdapterSettings, ModelSettings
from hierattn.config.schema import Config
from hierattn.config.trees import Tree, section
from hierattn.config.validation import check_value
from hierattn.system.errors import UserError

#: The settings of a captioner that its weights do not depend on.
ADJUSTABLE = ("*dropout", "*attention_penalty", "objects", "word_prior", "detach_prompt")


def _as_given(stored: Mapping[str, Any]) -> Tree:
    """A stored section as a file would give it, with an outside class's settings back beside the others."""
    return {**stored, **(stored.get("code") or {}).get("settings", {})}


def inherited(source: str, stored: Config, settings: Tree) -> Tree:
    """`stored` are the settings of the run at `source`, and `settings` those of the new run so far."""
    model, theirs = section(settings, "model"), dataclasses.asdict(stored)
    kind = check_value(str, model.get("kind", ModelSettings.kind), "model.kind")
    are_both_adapters = type(stored.model) is MODELS.class_of(kind) is AdapterSettings
    if stored.model.kind != kind and not are_both_adapters:
        raise UserError(
            f"{source} has another captioner, {stored.model.kind}, and this experiment's is {kind}; choose an "
            f"experiment of that kind, or add --set model.kind={stored.model.kind}"
        )
    fixed = {
        key: value
        for key, value in _as_given(theirs["model"]).items()
        if not any(fnmatch.fnmatchcase(key, pattern) for pattern in ADJUSTABLE)
    }
    if "local" in stored.model.branches and isinstance(model.get("objects"), int):
        fixed["objects"] = min(model["objects"], stored.data.objects)
    text: Tree = {"cleaning": stored.text.cleaning, "unknown": stored.text.unknown}
    if section(settings, "text").get("unknown") and not stored.text.unknown:
        text["min_count"] = 1  # The vocabulary has no id for a rare word, and dropping one would leave a hole.
    encoders = {f"{name}_encoder": _as_given(theirs["data"][f"{name}_encoder"]) for name in stored.model.branches}
    return {"model": fixed, "text": text, "data": {**encoders, "precision": stored.data.precision}}
