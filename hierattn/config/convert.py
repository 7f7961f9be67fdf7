"""Plain mappings to checked, frozen dataclasses."""

import dataclasses
import difflib
import fnmatch
import os
import re
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from hierattn.config.schema import FileName, Outside
from hierattn.errors import UserError

T = TypeVar("T")


def suggest(name: str, known: Iterable[str]) -> str:
    known = sorted(known)
    close = difflib.get_close_matches(name, known, 1)
    return f"did you mean {close[0]}?" if close else f"the choices are {', '.join(known)}"


def build(kind: type[T], content: Any, path: str = "") -> T:
    if not isinstance(content, Mapping):
        raise UserError(f"{path.rstrip('.')} must hold keys and values, not {content!r:.60}")
    hints = typing.get_type_hints(kind, include_extras=True)
    for key in content:
        if key not in hints:
            known = [path + name for name in hints if not name.endswith("code")]
            raise UserError(f"unknown setting {path}{key}; {suggest(f'{path}{key}', known)}")
    return kind(**{key: check_value(hints[key], value, f"{path}{key}") for key, value in content.items()})


def check_value(hint: Any, value: Any, path: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any or hint == dict[str, Any]:
        return value
    if hint == Outside:
        if not re.fullmatch(r"(?!\d)\w+(\.\w+)*:(?!\d)\w+", str(value)) or ".py:" in str(value):
            raise UserError(f"{path} must be module:Class, such as my_model:MyCaptioner, not {value!r:.60}")
        return value
    if hint == FileName:
        if re.search(r"[/\\:\0]", name := check_value(str, value, path)):
            raise UserError(
                f"{path} becomes part of a folder's name, so it cannot hold / \\ or :, as {name!r:.60} does"
            )
        return name
    if Outside in arguments:
        return check_value(Outside if isinstance(value, str) and ":" in value else arguments[0], value, path)
    if origin in (typing.Union, types.UnionType):
        return None if value is None else check_value(arguments[0], value, path)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return build(hint, {} if value is None else value, f"{path}.")
    if origin in (list, tuple):
        if not isinstance(value, list):
            raise UserError(f"{path} must be a list, such as [1, 2], not {value!r:.60}")
        return [check_value(arguments[0], item, path) for item in value]
    if origin is dict:
        if not isinstance(value, Mapping):
            raise UserError(f"{path} must map names to settings, not {value!r:.60}")
        for name in value:
            if not re.fullmatch(r"[\w-]{1,64}", str(name)):
                raise UserError(f"{path}: the name {name!r} may hold only letters, digits, - and _")
        return {str(k): check_value(arguments[1], v, f"{path}.{k}") for k, v in value.items() if v is not None}
    if origin is Literal:
        value = "none" if value is None else value
        if value not in arguments:
            raise UserError(f"{path} cannot be {value!r:.60}; {suggest(str(value), arguments)}")
        return value
    if origin is Annotated and arguments[0] is str and isinstance(arguments[1], int):
        if len(text := check_value(str, value, path)) > arguments[1]:
            raise UserError(f"{path} is over the limit of {arguments[1]:,} characters")
        return text.encode(errors="replace").decode()
    if origin is Annotated and arguments[0] is str:
        if "\0" in (text := check_value(str, value, path)):
            raise UserError(f"{path} is not a path: {text!r:.60}")
        return str(Path(os.path.expanduser(text)).absolute())
    if origin is Annotated:
        return _number(value, path, *arguments)
    if hint in (int, float):
        return _number(value, path, hint, -1e15, 1e15)
    if hint is str and isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    if isinstance(hint, type) and not isinstance(value, hint):
        wanted = {bool: "true or false", str: "text"}.get(hint, f"a {hint.__name__}")
        raise UserError(f"{path} must be {wanted}, not {value!r:.60}")
    return value


def _number(value: Any, path: str, kind: type, least: float, most: float) -> Any:
    try:
        number = float("nan") if isinstance(value, bool) else float(value)  # YAML reads 1e-3 as text.
    except (TypeError, ValueError, OverflowError):
        number = float("nan")
    if not least <= number <= most or (kind is int and not number.is_integer()):
        what = ("a whole number" if kind is int else "a number") + f" from {least:g} to {most:g}" * (least > -1e15)
        raise UserError(f"{path} must be {what}, not {value!r:.60}")
    return kind(number)


def flatten(content: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{path}{key}.")
        else:
            yield f"{path}{key}", value


def differences(old: Any, new: Any, ignore: tuple[str, ...] = ()) -> list[str]:
    """Between two dataclasses, leaving out where outside code lies and the keys that match a pattern in `ignore`."""
    before, after = (dict(flatten(dataclasses.asdict(config))) for config in (old, new))
    return [
        f"{key}: {before.get(key, '(absent)')} -> {after.get(key, '(absent)')}"
        for key in {**before, **after}
        if not any(fnmatch.fnmatchcase(key, f"{pattern}*") for pattern in (*ignore, "*code.folder"))
        and before.get(key, ...) != after.get(key, ...)
    ]
