"""An experiment file, a data file and `--set`, merged in that order."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierattn.config import extensions, schema
from hierattn.config.checks import check, check_detector
from hierattn.config.convert import build, check_value, flatten, suggest
from hierattn.config.detector_graph import refuse_unsafe_detector
from hierattn.config.inheritance import inherited
from hierattn.config.schema import Config, DetectorConfig
from hierattn.config.yaml_files import MAX_DEPTH, Reader, Tree, merge, parse_yaml, section
from hierattn.errors import UserError

#: Where a class from outside may stand: the section's schema, and the class that it must extend.
EXTENSIBLE = {
    "model": (schema.Model, "CaptionModel"),
    "discriminator": (schema.Discriminator, "Discriminator"),
    "data.global_encoder": (schema.GlobalEncoder, "Encoder"),
    "data.local_encoder": (schema.LocalEncoder, "Encoder"),
}
#: Paths, names of columns and a prompt are taken as typed, whatever YAML would make of their # or :.
AS_TYPED = ("root", "records", "captions", "weights", "features", "annotations", "start_from", "prompt",
            "image_column", "caption_column", "splits")  # fmt: skip


def _setting(setting: str) -> tuple[list[str], Any]:
    key, equals, text = setting.partition("=")
    parts = key.strip().split(".")
    if not equals or not all(parts) or len(parts) > MAX_DEPTH:
        raise UserError(f"--set takes key=value, such as phases.mle.epochs=5, not {setting!r:.80}")
    return parts, text if parts[-1] in AS_TYPED and text not in ("", "null") else parse_yaml(text, f"--set {key}")


def apply_settings(tree: Tree, settings: Sequence[str], root: str | None) -> Tree:
    for parts, value in map(_setting, settings):
        key = ".".join(parts)
        if parts[0] == "phases" and len(parts) > 1 and parts[1] not in section(tree, "phases"):
            if not (
                parts[2:] == ["objective"] or (len(parts) == 2 and isinstance(value, dict) and "objective" in value)
            ):
                raise UserError(
                    f"unknown setting {key}: there is no phase {parts[1]}; {suggest(parts[1], section(tree, 'phases'))}"
                )
        for part in reversed(parts):
            value = {part: value}
        tree = merge(tree, value)
    return merge(tree, {"data": {"root": root}}) if root is not None else tree


def resolve_code(tree: Tree, folders: Sequence[Path]) -> Tree:
    """Imports the outside classes that the settings name, and moves their own settings into `code`."""
    tree = copy.deepcopy(tree)
    for path, (kind, base) in EXTENSIBLE.items():
        *above, key = path.split(".")
        parent = section(tree, above[0]) if above else tree
        if extensions.is_outside((own := section(parent, key)).get("kind")):
            standard = [field.name for field in dataclasses.fields(kind) if field.name != "code"]
            rest, code = extensions.resolve(own, path, base, folders, standard)
            parent[key] = rest | {"code": code}
        elif own.get("code") is not None:
            raise UserError(f"unknown setting {path}.code; name a class of your own with {path}.kind: module:Class")
    for name in section(tree, "phases"):
        phase = tree["phases"][name] = copy.copy(tree["phases"][name])  # YAML's aliases share one mapping.
        for key, base in (("objective", "Objective"), ("reward", "Reward")) if isinstance(phase, dict) else ():
            if f"{key}_code" in phase:
                raise UserError(f"unknown setting phases.{name}.{key}_code")
            own = phase[key] if isinstance(phase.get(key), Mapping) else {"kind": phase.get(key)}
            if extensions.is_outside(own.get("kind")):
                phase[f"{key}_code"] = extensions.resolve(own, f"phases.{name}.{key}", base, folders)[1]
                phase[key] = own["kind"]
    return tree


@dataclass(frozen=True)
class Request:
    """What a command was given."""

    experiment: str | None
    data: str | None = None
    root: str | None = None
    settings: Sequence[str] = ()
    trust_code: bool = False

    def _trees(self, reader: Reader) -> tuple[Tree, Tree, Tree]:
        """The method, the data set, and what the method says for that data set."""
        method = reader.experiment(self.experiment) if self.experiment else {}
        if self.root is not None and self.data is None:
            raise UserError("--root needs --data, such as --data flickr8k, or --data custom for your own photographs")
        data = reader.data_set(self.data or "scenes")
        if not self.trust_code:  # A data file may have come with someone else's data.
            extensions.refuse_untrusted(f"the data file {self.data}", list(extensions.named_in(data)))
        special = merge(*(section(section(method, "for_data"), name) for name in ("*", str(data["data"]["name"]))))
        return {key: value for key, value in method.items() if key != "for_data"}, data, special

    def data_name(self) -> str:
        tree = apply_settings(
            merge(*self._trees(Reader())[:2]), [s for s in self.settings if s.startswith("data")], None
        )
        return check_value(schema.FileName, section(tree, "data").get("name"), "data.name")

    def detector_config(self, release: int | None = None) -> DetectorConfig:
        method, data, special = self._trees(Reader(release))
        if "phases" in method:
            raise UserError(f"{self.experiment} is a captioning experiment; run it with train")
        tree = merge(merge(method, {"data": data["data"]}), special)
        config = build(DetectorConfig, apply_settings(tree, self.settings, self.root))
        check_detector(config.detector)
        return config

    def config(self, release: int | None = None, stored: Callable[[Path], Tree] | None = None) -> Config:
        """With no experiment, only the data set's own settings. `stored` reads those of a run to start from."""
        reader = Reader(release)
        method, data, special = self._trees(reader)
        if "detector" in method:
            raise UserError(f"{self.experiment} is a detector experiment; run it with train_detector")
        # A data file scales the phases that the experiment has, and adds none.
        wanted = section(method, "phases")
        data, special = (
            part | {"phases": {name: phase for name, phase in section(part, "phases").items() if wanted.get(name)}}
            for part in (data, special)
        )
        # Nor does it replace an encoder that the experiment brings with it.
        own = {key: x for key, x in section(method, "data").items() if list(extensions.named_in({key: x}))}
        tree = merge(merge(merge(method, data), {"data": own}), special)
        settled = apply_settings(tree, self.settings, self.root)
        if stored and (source := check_value(schema.Location | None, settled.get("start_from"), "start_from")):
            taken = inherited(source, stored(Path(source)), settled, release)
            if not self.trust_code:
                named = [kind for kind, _ in extensions.named_in(settled)]
                extensions.refuse_untrusted(source, [x for x in extensions.named_in(taken) if x[0] not in named])
            settled = apply_settings(merge(tree, taken), self.settings, self.root)
        if release != 1:  # Stored settings without the key mean 1. A command without it leaves the choice open.
            unset = {f"{branch}_encoder": {"preprocessing": None} for branch in schema.BRANCHES}
            settled = merge({"data": unset}, settled)
        config = build(Config, resolve_code(settled, [*reader.folders, Path()]))
        if release != 1 and "max_steps" not in section(settled, "decoding") and config.model.kind != "smolvlm":
            steps = max(config.decoding.max_steps, config.text.max_words + 10)
            config = dataclasses.replace(config, decoding=dataclasses.replace(config.decoding, max_steps=steps))
        if self.experiment:
            check(config)
        if not self.trust_code:
            refuse_unsafe_detector(config.data)
        return config

    def own_keys(self) -> list[str]:
        """The settings that the user wrote, with `--set` or in files that are not ours."""
        reader = Reader()
        self._trees(reader)
        typed = [_setting(setting) for setting in self.settings]
        return [
            key for tree in (*reader.own, *({".".join(parts): x} for parts, x in typed)) for key, _ in flatten(tree)
        ]
