"""The one order of settings: the defaults, then the data file, then the experiment, then `--set`."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierattn.config.trees import Tree, flatten, merge, nested, section
from hierattn.config.validation import FolderName, check_value
from hierattn.config.yaml_files import MAX_DEPTH, SettingsFile, our_data_sets, our_experiments, parse_yaml, read_files
from hierattn.system.errors import UserError, suggest

#: Paths, names of columns and a prompt are taken as typed, whatever YAML would make of their # or :.
AS_TYPED = ("root", "records", "captions", "weights", "features", "annotations", "start_from", "prompt",
            "image_column", "caption_column", "splits")  # fmt: skip
COMMAND_LINE = "the command line"


@dataclass(frozen=True)
class SettingsLayer:
    """Some settings from one place."""

    origin: str
    tree: Tree
    is_users: bool = False
    #: Where this is false, its phases only change those that another layer has added.
    adds_phases: bool = False


@dataclass(frozen=True)
class Request:
    """What a command was given."""

    experiment: str | None
    data: str | None = None
    root: str | None = None
    settings: Sequence[str] = ()
    trust_code: bool = False

    @functools.cached_property
    def experiment_files(self) -> list[SettingsFile]:
        return read_files(self.experiment, our_experiments(), "experiment") if self.experiment else []

    @functools.cached_property
    def data_files(self) -> list[SettingsFile]:
        if self.root is not None and self.data is None:
            raise UserError("--root needs --data, such as --data flickr8k, or --data custom for your own photographs")
        return read_files(self.data or "scenes", our_data_sets(), "data set")

    def default_layers(self) -> list[SettingsLayer]:
        """An experiment's `defaults` hold its sizes and schedule, which a data file may scale."""
        return [
            SettingsLayer(f"the defaults in {file.path.name}", section(file.tree, "defaults"), not file.is_ours)
            for file in self.experiment_files
        ]

    def data_layers(self) -> list[SettingsLayer]:
        name = self.data_files[-1].path
        layers = [SettingsLayer(file.path.name, file.tree, not file.is_ours) for file in self.data_files]
        return [SettingsLayer(name.name, {"data": {"name": name.stem}}), *layers]

    def experiment_layers(self) -> list[SettingsLayer]:
        """A file overrides all of the file that it extends, so a user's values win over our `for_data` too."""
        data_name = str(section(combine(self.data_layers()), "data").get("name"))
        layers = []
        for file in self.experiment_files:
            body = {key: value for key, value in file.tree.items() if key not in ("defaults", "for_data")}
            layers.append(SettingsLayer(file.path.name, body, not file.is_ours, adds_phases=True))
            for name in ("*", data_name):
                layers.append(
                    SettingsLayer(file.path.name, section(section(file.tree, "for_data"), name), not file.is_ours)
                )
        return layers

    def command_layer(self) -> SettingsLayer:
        tree: Tree = {}
        for setting in self.settings:
            tree = merge(tree, _parse_setting(setting))
        if self.root is not None:
            tree = merge(tree, {"data": {"root": self.root}})
        return SettingsLayer(COMMAND_LINE, tree, is_users=True, adds_phases=True)

    def layers(self) -> list[SettingsLayer]:
        return [*self.default_layers(), *self.data_layers(), *self.experiment_layers(), self.command_layer()]

    def default_folder(self) -> Path:
        """Where a run goes without `--out`."""
        data_name = check_value(FolderName, section(combine(self.layers()), "data").get("name"), "data.name")
        return Path("runs") / f"{Path(self.experiment or '').stem}-{data_name}"


def as_settings(values: Mapping[str, Any]) -> list[str]:
    """Values by their dotted keys, as `--set` takes them."""
    settings = []
    for key, value in values.items():
        is_text = key.rpartition(".")[2] in AS_TYPED and value is not None
        settings.append(f"{key}={value if is_text else json.dumps(value, default=str, ensure_ascii=False)}")
    return settings


def _parse_setting(setting: str) -> Tree:
    key, equals, text = setting.partition("=")
    parts = key.strip().split(".")
    if not equals or not all(parts) or len(parts) > MAX_DEPTH:
        raise UserError(f"--set takes key=value, such as phases.mle.epochs=5, not {setting!r:.80}")
    value = text if parts[-1] in AS_TYPED and text not in ("", "null") else parse_yaml(text, f"--set {key}")
    return nested(key.strip(), value)


def _phase_names(layers: Sequence[SettingsLayer]) -> list[str]:
    """The phases that the layers add and do not remove, in the order in which they were first named."""
    phases: Tree = {}
    for layer in layers:
        if not layer.adds_phases:
            continue
        for name, phase in section(layer.tree, "phases").items():
            has_objective = isinstance(phase, dict) and "objective" in phase
            if layer.origin == COMMAND_LINE and name not in phases and not has_objective:
                raise UserError(f"unknown setting phases.{name}: there is no such phase; {suggest(name, phases)}")
            phases[name] = phase
    return [name for name, phase in phases.items() if phase is not None]


def origins(layers: Sequence[SettingsLayer]) -> dict[str, SettingsLayer]:
    """For each dotted key, the last layer that gives it."""
    return {key: layer for layer in layers for key, _ in flatten(layer.tree)}


def combine(layers: Sequence[SettingsLayer]) -> Tree:
    """Each layer overrides those before it."""
    tree: Tree = {}
    for number, layer in enumerate(layers):
        tree = merge(merge(tree, _overruled_by_epochs(layer, origins(layers[:number]))), layer.tree)
    phases = section(tree, "phases")
    tree.pop("phases", None)
    if kept := {name: phases[name] for name in _phase_names(layers) if phases.get(name) is not None}:
        tree["phases"] = kept
    return tree


def _overruled_by_epochs(layer: SettingsLayer, earlier: Mapping[str, SettingsLayer]) -> Tree:
    """`steps` and its bounds win over `epochs`, so a layer that gives `epochs` unsets those that came before it."""
    unset: Tree = {}
    for name, phase in section(layer.tree, "phases").items():
        if isinstance(phase, dict) and "epochs" in phase:
            unset[name] = {"steps": None}
            for bound in ("min_steps", "max_steps"):
                origin = earlier.get(f"phases.{name}.{bound}")
                if origin and not origin.is_users:
                    unset[name][bound] = None
    return {"phases": unset}
