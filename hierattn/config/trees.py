"""Settings as nested dictionaries, which is how files give them and runs store them."""

import dataclasses
import fnmatch
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hierattn.system.errors import UserError

Tree = dict[str, Any]


def is_outside(kind: Any) -> bool:
    """True for `module:Class`, which names a class from outside the package. A folder's path has a slash."""
    return isinstance(kind, str) and ":" in kind and not re.search(r"[/\\]", kind)


def section(tree: Mapping[str, Any], key: str) -> Tree:
    value = tree.get(key) or {}
    if not isinstance(value, dict):
        raise UserError(f"{key} must hold keys and values, not {value!r:.60}")
    return value


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    """A copy of `base` with `changes` on top. It shares no dictionary with `changes`."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping):
            earlier = merged.get(key)
            if key in ("reward", "objective") and is_outside(earlier):
                earlier = {"kind": earlier}  # The class was named without settings, and now gets some.
            value = merge(earlier if isinstance(earlier, Mapping) else {}, value)
        merged[key] = value
    return merged


def flatten(content: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key, such as `phases.mle.epochs`."""
    for key, value in content.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{path}{key}.")
        else:
            yield f"{path}{key}", value


def nested(key: str, value: Any) -> Tree:
    """The tree that has only this value, at this dotted key."""
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def values_of(settings: Any) -> dict[str, Any]:
    """A dataclass's values, by dotted key."""
    return dict(flatten(dataclasses.asdict(settings)))


def matches(key: str, patterns: Iterable[str]) -> bool:
    """True if the key begins with one of the patterns, in which `*` stands for anything."""
    return any(fnmatch.fnmatchcase(key, f"{pattern}*") for pattern in patterns)


def differences(old: Any, new: Any, ignore: Iterable[str] = ()) -> dict[str, str]:
    """Describes each key in which two dataclasses differ. The folder of an outside class never counts."""
    changes = changed_values(values_of(old), values_of(new))
    return {key: text for key, text in changes.items() if not matches(key, [*ignore, "*code.folder"])}


def changed_values(before: dict[str, Any], after: dict[str, Any]) -> dict[str, str]:
    """Describes each dotted key whose value differs."""
    pairs = {key: (before.get(key, "(absent)"), after.get(key, "(absent)")) for key in before | after}
    return {key: f"{key}: {was} -> {now}" for key, (was, now) in pairs.items() if was != now}
