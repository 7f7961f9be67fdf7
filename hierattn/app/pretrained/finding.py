"""Finds a pretrained captioner by a preset's name or by its folder."""

import os
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.config.encoders import GLOBAL_ENCODERS
from hierattn.config.models import MODELS
from hierattn.system import files
from hierattn.system.errors import UserError, suggest
from hierattn.system.hub import ModelFolder

if TYPE_CHECKING:
    from hierattn.app.pretrained.base import PretrainedModel

#: A new family adds its line here.
FAMILIES = {
    "smolvlm": "hierattn.app.pretrained.smolvlm.family:SmolVLM",
}
CONFIG = "config.json"


def _family(name: str) -> type["PretrainedModel"]:
    return pkgutil.resolve_name(FAMILIES[name])


def lookup(name: str) -> "PretrainedModel | None":
    """None if the name is neither a preset nor a folder with a model's config.json."""
    folder, prefix = Path(os.path.expanduser(name)), name.partition("-")[0]
    if prefix in FAMILIES:
        family = _family(prefix)
        preset = family.default_preset if name == prefix else name
        if preset in family.presets:
            return family(preset, family.presets[preset])
        if not os.path.exists(folder):
            raise UserError(f"there is no run or preset {name}; {suggest(name, family.presets)}")
    return _from_folder(folder.absolute()) if os.path.isfile(folder / CONFIG) else None


def _from_folder(folder: Path) -> "PretrainedModel":
    config = files.read_json(folder / CONFIG)
    model_type = config.get("model_type") if isinstance(config, dict) else None
    families = [_family(name) for name in FAMILIES]
    for family in families:
        if family.model_type == model_type:
            return family(str(folder), ModelFolder(folder))
    supported = ", ".join(f"{family.model_type} ({family.family})" for family in families)
    raise UserError(f"{folder} holds a model of the architecture {model_type!s:.60}; hierattn reads {supported}")


def find(name: str, setting: str = "model.kind") -> "PretrainedModel":
    """The model that a setting names."""
    if found := lookup(name):
        return found
    if os.path.isdir(name) or os.path.dirname(name):
        raise UserError(f"{setting} names the folder {name}, where there is no model's {CONFIG}")
    others = (MODELS if setting == "model.kind" else GLOBAL_ENCODERS).classes
    raise UserError(f"{setting} cannot be {name!r:.60}; {suggest(name, [*others, *FAMILIES])}")
