"""Reading settings files: finding them, parsing their YAML within limits, and following `extends`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from hierattn.config.trees import Tree
from hierattn.system.errors import UserError, suggest
from hierattn.system.files import read_text

MAX_DEPTH, MAX_VALUES, MAX_CHARACTERS = 20, 10_000, 100_000
PACKAGE = Path(__file__).parents[1]
#: Our experiments lie inside the package once it is installed, and beside it in a checkout.
EXPERIMENTS = PACKAGE / "experiments" if (PACKAGE / "experiments").is_dir() else PACKAGE.parent / "experiments"


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, origin: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{origin} is over the limit of {MAX_CHARACTERS:,} characters")
    try:
        depth, values = 0, 0
        anchors: dict[str, int] = {}
        opened = []
        for event in yaml.parse(text, _Loader):  # An alias counts as all the values that it stands for.
            values += anchors.get(str(event.anchor), MAX_VALUES) if isinstance(event, yaml.AliasEvent) else 1
            if isinstance(event, yaml.ScalarEvent) and event.anchor:
                anchors[event.anchor] = 1
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, values))
                depth = max(depth, len(opened))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                anchors[str(anchor)] = values - start + 1
            if depth > MAX_DEPTH or values > MAX_VALUES:
                raise UserError(
                    f"{origin} is over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values (or has a bad alias)"
                )
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{origin}{line}: not valid YAML ({error.problem})") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{origin}: not valid YAML ({str(error).splitlines()[0]})") from None


class SettingsFile(NamedTuple):
    path: Path
    tree: Tree

    @property
    def is_ours(self) -> bool:
        return self.path.resolve().is_relative_to(EXPERIMENTS.resolve())


def our_experiments() -> dict[str, Path]:
    others = (EXPERIMENTS / "data", EXPERIMENTS / "studies")
    return {path.stem: path for path in sorted(EXPERIMENTS.rglob("*.yaml")) if path.parent not in others}


def our_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(EXPERIMENTS.glob("studies/*.yaml"))}


def our_data_sets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(EXPERIMENTS.glob("data/*.yaml"))}


def locate(name: str, folder: Path | None, ours: Mapping[str, Path], what: str) -> Path:
    """The file at that path from `folder`, or else our own file of that name."""
    if folder is not None:
        for path in (folder / name, folder / f"{name}.yaml"):
            if path.is_file():
                return path
    given = Path(name)
    stem = given.name.removesuffix(".yaml")
    if stem in ours and given.parent.name in ("", "experiments", ours[stem].parent.name):
        return ours[stem]
    raise UserError(f"there is no {what} {name}; {suggest(stem, ours)}")


def read_files(name: str, ours: Mapping[str, Path], what: str) -> list[SettingsFile]:
    """The named file comes last, after the files that it extends."""
    found: list[SettingsFile] = []
    path = locate(name, Path(), ours, what)
    while True:
        if any(path.resolve() == file.path.resolve() for file in found):
            raise UserError(f"{path} extends itself")
        tree = parse_yaml(read_text(path), str(path))
        if not isinstance(tree, dict):
            raise UserError(f"{path} must hold settings, as `key: value` lines")
        found.insert(0, SettingsFile(path, tree))
        parent = tree.pop("extends", None)
        if parent is None:
            return found
        # A user's own hier_pg.yaml may extend ours, so a file does not look beside itself for its own name.
        folder = None if str(parent) == path.stem else path.parent
        path = locate(str(parent), folder, ours, "file to extend")
