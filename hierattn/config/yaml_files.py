"""Reading settings files: YAML within limits, `extends`, and the shipped files as each release had them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from hierattn.config.convert import suggest
from hierattn.config.extensions import is_outside
from hierattn.errors import UserError
from hierattn.files import read_json, read_text

MAX_DEPTH, MAX_VALUES, MAX_CHARACTERS = 20, 10_000, 100_000
PACKAGE = Path(__file__).parents[1]
#: Inside the package once installed, and beside it in a checkout.
EXPERIMENTS = PACKAGE / "experiments" if (PACKAGE / "experiments").is_dir() else PACKAGE.parent / "experiments"

Tree = dict[str, Any]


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
        for event in yaml.parse(text, _Loader):  # Aliases count in full, before anything is built.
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


def locate(name: str, folders: Sequence[Path], what: str) -> Path:
    """A file's path, or the name of one of ours."""
    for folder in folders:
        for path in (folder / name, folder / f"{name}.yaml"):
            if path.is_file():
                return path
    raise UserError(
        f"there is no {what} {name}; {suggest(Path(name).stem, (p.stem for p in folders[-1].glob('*.yaml')))}"
    )


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    merged = dict(base)
    for key, value in changes.items():
        if key in ("reward", "objective") and isinstance(value, Mapping) and is_outside(merged.get(key)):
            merged[key] = {"kind": merged[key]}  # Settings for a class that was named without any.
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


class Reader:
    """With a `release`, shipped files read as they were in it, so that its runs still match their commands."""

    def __init__(self, release: int | None = None) -> None:
        self.released = read_json(Path(__file__).with_name(f"release_{release}.json")) if release else {}
        #: The folders of the files read so far, where outside modules are looked for.
        self.folders: list[Path] = []
        #: The content of those files that are not ours.
        self.own: list[Tree] = []

    def experiment(self, name: str) -> Tree:
        return self._read(locate(name, [Path(), EXPERIMENTS], "experiment"), EXPERIMENTS)

    def data_set(self, name: str) -> Tree:
        path = locate(name, [Path(), EXPERIMENTS / "data"], "data set")
        tree = self._read(path, EXPERIMENTS / "data")
        return tree | {"data": {"name": path.stem, **section(tree, "data")}}

    def _read(self, path: Path, shipped: Path, children: tuple[Path, ...] = ()) -> Tree:
        """The file's settings, on top of those of the file that it `extends`."""
        if path.resolve() in children:
            raise UserError(f"{path} extends itself")
        self.folders.append(path.parent)
        # By its folder's name, as a checkout's files may be given to an installed package.
        key = "/".join(path.resolve().parts[-2:])
        tree = dict(self.released[key]) if key in self.released else parse_yaml(read_text(path), str(path))
        if not isinstance(tree, dict):
            raise UserError(f"{path} must hold settings, as `key: value` lines")
        self.own += [tree] * (not path.resolve().is_relative_to(EXPERIMENTS.resolve()))
        if (parent := tree.pop("extends", None)) is None:
            return tree
        # One's own hier_pg.yaml may extend ours.
        namesake = str(parent) == path.stem and path.parent.resolve() != shipped.resolve()
        found = locate(str(parent), [shipped] if namesake else [path.parent, shipped], "file to extend")
        return merge(self._read(found, shipped, (*children, path.resolve())), tree)


def section(tree: Mapping[str, Any], key: str) -> Tree:
    value = tree.get(key) or {}
    if not isinstance(value, dict):
        raise UserError(f"{key} must hold keys and values, not {value!r:.60}")
    return value
