"""What a run takes from the run that it starts from: the settings that the weights fix."""

import fnmatch
from collections.abc import Mapping
from typing import Any

from hierattn.config.convert import build
from hierattn.config.schema import BRANCHES, Model
from hierattn.config.yaml_files import Tree, section
from hierattn.errors import UserError

#: Settings of a captioner that its weights do not depend on.
ADJUSTABLE = ("*dropout", "*attention_penalty", "objects", "word_prior")


def _as_given(stored: Mapping[str, Any]) -> Tree:
    """A stored section as a file would give it, with an outside class's settings back beside the others."""
    return {**stored, **(stored.get("code") or {}).get("settings", {})}


def inherited(source: str, stored: Mapping[str, Any], settings: Tree, release: int | None) -> Tree:
    """`stored` are the settings of the run at `source`, and `settings` those of the new one so far."""
    theirs, model = build(Model, stored["model"]), section(settings, "model")
    if theirs.kind != (kind := model.get("kind", Model.kind)):
        raise UserError(
            f"{source} has another captioner, {theirs.kind}, and this experiment's is {kind}; choose an experiment "
            f"of that kind, or add --set model.kind={theirs.kind}"
        )
    free, branches = (("kind",), BRANCHES) if release == 1 else (("kind", *ADJUSTABLE), theirs.branches)
    tree: Tree = {
        "model": {k: x for k, x in _as_given(stored["model"]).items() if not any(fnmatch.fnmatch(k, p) for p in free)},
        "text": {key: stored["text"][key] for key in ("cleaning", "unknown")},
        "data": {
            f"{name}_encoder": {"preprocessing": 1} | _as_given(stored["data"][f"{name}_encoder"]) for name in branches
        },
    }
    tree["data"]["precision"] = stored["data"].get("precision", "float32")
    if release != 1:
        if section(settings, "text").get("unknown") and not stored["text"]["unknown"]:
            tree["text"]["min_count"] = 1  # With no id for a rare word, dropping it would leave a hole.
        if "local" in branches and isinstance(model.get("objects"), int):
            tree["model"]["objects"] = min(model["objects"], stored["data"]["local_encoder"]["objects"])
    return tree
