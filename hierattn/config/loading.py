"""An experiment file, a data file and `--set`, merged in that order."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from hierattn.config.checks import check, check_detector
from hierattn.config.convert import build, suggest
from hierattn.config.schema import Config, DetectorConfig
from hierattn.errors import UserError
from hierattn.files import read_text
from hierattn.run import read_description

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
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def read_tree(path: Path, shipped: Path, children: tuple[Path, ...] = ()) -> Tree:
    """The file's settings, on top of those of the file that it `extends`."""
    if path.resolve() in children:
        raise UserError(f"{path} extends itself")
    tree = parse_yaml(read_text(path), str(path))
    if not isinstance(tree, dict):
        raise UserError(f"{path} must hold settings, as `key: value` lines")
    if (parent := tree.pop("extends", None)) is None:
        return tree
    # One's own hier_pg.yaml may extend ours.
    folders = (
        [shipped] if str(parent) == path.stem and path.parent.resolve() != shipped.resolve() else [path.parent, shipped]
    )
    return merge(read_tree(locate(str(parent), folders, "file to extend"), shipped, (*children, path.resolve())), tree)


def section(tree: Mapping[str, Any], key: str) -> Tree:
    value = tree.get(key) or {}
    if not isinstance(value, dict):
        raise UserError(f"{key} must hold keys and values, not {value!r:.60}")
    return value


def read_data_file(name: str) -> Tree:
    path = locate(name, [Path(), EXPERIMENTS / "data"], "data set")
    tree = read_tree(path, EXPERIMENTS / "data")
    tree["data"] = {"name": path.stem, **section(tree, "data")}
    return tree


def apply_settings(tree: Tree, settings: Sequence[str], root: str | None) -> Tree:
    for setting in settings:
        key, equals, text = setting.partition("=")
        parts = key.strip().split(".")
        if not equals or not all(parts) or len(parts) > MAX_DEPTH:
            raise UserError(f"--set takes key=value, such as phases.mle.epochs=5, not {setting!r:.80}")
        # A path is taken as typed, whatever YAML would make of its # or :.
        is_path = parts[-1] in (
            "root",
            "records",
            "captions",
            "weights",
            "features",
            "annotations",
            "start_from",
        ) and text not in ("", "null")
        value: Any = text if is_path else parse_yaml(text, f"--set {key}")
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


def _three_trees(experiment: str | None, data: str | None, root: str | None) -> tuple[Tree, Tree, Tree]:
    """The method, the data set, and what the method says for that data set."""
    method = read_tree(locate(experiment, [Path(), EXPERIMENTS], "experiment"), EXPERIMENTS) if experiment else {}
    if root is not None and data is None:
        raise UserError("--root needs --data, such as --data flickr8k, or --data custom for your own photographs")
    data_tree = read_data_file(data or "scenes")
    special = section(section(method, "for_data"), str(data_tree["data"]["name"]))
    method.pop("for_data", None)
    return method, data_tree, special


def load_detector_config(
    experiment: str, data: str | None, root: str | None, settings: Sequence[str]
) -> DetectorConfig:
    method, data_tree, special = _three_trees(experiment, data, root)
    if "phases" in method:
        raise UserError(f"{experiment} is a captioning experiment; run it with train")
    config = build(
        DetectorConfig, apply_settings(merge(merge(method, {"data": data_tree["data"]}), special), settings, root)
    )
    check_detector(config.detector)
    return config


def load_config(
    experiment: str | None, data: str | None = None, root: str | None = None, settings: Sequence[str] = ()
) -> Config:
    """With no experiment, only the data set's own settings."""
    method, data_tree, special = _three_trees(experiment, data, root)
    if "detector" in method:
        raise UserError(f"{experiment} is a detector experiment; run it with train_detector")
    # A data file scales the phases that the experiment has, and adds none.
    wanted = section(method, "phases")
    data_tree["phases"] = {name: phase for name, phase in section(data_tree, "phases").items() if wanted.get(name)}
    special = special | {
        "phases": {name: phase for name, phase in section(special, "phases").items() if wanted.get(name)}
    }
    tree = merge(merge(method, data_tree), special)
    config = build(Config, apply_settings(tree, settings, root))
    if config.start_from:
        config = build(Config, apply_settings(merge(tree, _inherited(Path(config.start_from))), settings, root))
    if experiment:
        check(config)
    return config


def _inherited(run: Path) -> Tree:
    """What a run's weights are tied to. The captioner's kind is not: a different one is refused later."""
    stored = read_description(run)["config"]
    return {
        "model": {key: value for key, value in stored["model"].items() if key != "kind"},
        "text": {key: stored["text"][key] for key in ("cleaning", "unknown")},
        "data": {key: stored["data"][key] for key in ("global_encoder", "local_encoder")},
    }
