"""Checks settings against their types with pydantic, and words its errors for a user."""

import contextlib
import dataclasses
import functools
import os
import re
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from annotated_types import Ge, GroupedMetadata, Le
from pydantic import AfterValidator, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from hierattn.config.trees import is_outside
from hierattn.system.errors import UserError, suggest

T = TypeVar("T")
#: What a value must be, by the first word of pydantic's name for the error.
EXPECTED = {
    "int": "be a whole number",
    "float": "be a number",
    "bool": "be true or false",
    "string": "be text",
    "list": "be a list, such as [1, 2]",
    "tuple": "be a list, such as [1, 2]",
    "dict": "hold keys and values",
    "dataclass": "hold keys and values",
    "greater": "be at least {ge:g}",
    "less": "be at most {le:g}",
}


class Checked:
    """The base of the dataclasses that hold settings."""

    __pydantic_config__ = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


_TAGGED: dict[str, type] = {}


def tag_of(kind: type) -> str:
    """The name of one class of a union. It stands among the keys in pydantic's errors, and messages leave it out."""
    _TAGGED[f"<{kind.__name__}>"] = kind
    return f"<{kind.__name__}>"


def check_value(hint: Any, value: Any, path: str) -> Any:
    """The value as that type. `path` is its key, for the error."""
    try:
        return _adapter(hint).validate_python(value)
    except ValidationError as error:
        raise UserError(_message(hint, error.errors()[0], path)) from None


def build(kind: type[T], content: Any) -> T:
    return check_value(kind, content, "")


@functools.cache
def _adapter(hint: Any) -> TypeAdapter:
    if dataclasses.is_dataclass(hint) or hasattr(hint, "model_config"):  # These bring their own configuration.
        return TypeAdapter(hint)
    return TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True))


def _message(hint: Any, error: Mapping[str, Any], path: str) -> str:
    places = [str(key) for key in error["loc"] if key != "[key]"]
    keys = [key for key in places if key not in _TAGGED]
    name = ".".join(filter(None, [path, *keys]))
    problem, value, context = error["type"], error["input"], error.get("ctx", {})
    if problem == "unexpected_keyword_argument":
        above = name.removesuffix(keys[-1])
        return f"unknown setting {name}; {suggest(name, [above + key for key in _fields_at(hint, places[:-1])])}"
    if problem == "missing":
        return f"{name} is missing"
    if problem == "literal_error":
        choices = re.findall("'(.*?)'", context["expected"]) or [context["expected"]]
        return f"{name} cannot be {value!r:.60}; {suggest(str(value), choices)}"
    if problem == "value_error":  # One of the functions below has worded it.
        return f"{name} {context['error']}"
    with contextlib.suppress(KeyError):
        return f"{name} must {EXPECTED[problem.partition('_')[0]].format(**context)}, not {value!r:.60}"
    return f"{name} cannot be {value!r:.60}: {error['msg']}"


def _fields_at(hint: Any, keys: list[str]) -> list[str]:
    """The settings of the section that the keys lead to."""
    for key in keys:
        if key in _TAGGED:
            hint = _TAGGED[key]
        else:
            hint = typing.get_type_hints(hint)[key] if dataclasses.is_dataclass(hint) else typing.get_args(hint)[-1]
    fields = dataclasses.fields(hint) if dataclasses.is_dataclass(hint) else ()
    return [field.name for field in fields if not field.name.endswith(("code", "_terms"))]


def _number(value: Any) -> Any:
    """YAML reads 1e3 as text, and pydantic would take true for 1."""
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {value}")
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return float(value)
    return value


class Between(GroupedMetadata):
    """Annotates a number with its range, ends included."""

    def __init__(self, least: float, most: float) -> None:
        self.least, self.most = least, most

    def __iter__(self) -> Iterator[Any]:
        return iter([Ge(self.least), Le(self.most), BeforeValidator(_number)])


def _absolute(path: str) -> str:
    if "\0" in path:
        raise ValueError(f"is not a path: {path!r:.60}")
    return str(Path(os.path.expanduser(path)).absolute())


def _folder_name(name: str) -> str:
    if re.search(r"[/\\:\0]", name):
        raise ValueError(f"becomes part of a folder's name, so it cannot hold / \\ or :, as {name!r:.60} does")
    return name


def _phase_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", name):
        raise ValueError("cannot be a name, which may hold only letters, digits, - and _")
    return name


def _prompt(text: str) -> str:
    if len(text) > 20_000:  # The model's own limit, in tokens, is checked once it has read the text.
        raise ValueError("is over the limit of 20,000 characters")
    return text.encode(errors="replace").decode()


def _module_and_class(name: str) -> str:
    if not re.fullmatch(r"(?!\d)\w+(\.\w+)*:(?!\d)\w+", name) or ".py:" in name:
        raise ValueError(f"must be module:Class, such as my_model:MyCaptioner, not {name!r:.60}")
    return name


def one_of(*ours: str) -> AfterValidator:
    """Accepts one of our own kinds, or a class from outside the package."""

    def check(kind: str) -> str:
        if is_outside(kind):
            return _module_and_class(kind)
        if kind not in ours:
            raise ValueError(f"cannot be {kind!r:.60}; {suggest(kind, ours)}")
        return kind

    return AfterValidator(check)


#: A section that is `null` in YAML takes its defaults.
SECTION = BeforeValidator(lambda value: {} if value is None else value)
NULL_IS_NONE = BeforeValidator(lambda value: "none" if value is None else value)

Count = Annotated[int, Between(1, 10**9)]
Natural = Annotated[int, Between(0, 2**31 - 1)]
Width = Annotated[int, Between(1, 16384)]
Weight = Annotated[float, Between(0, 1e6)]
Positive = Annotated[float, Between(1e-12, 1e6)]
Share = Annotated[float, Between(0, 0.999)]
Location = Annotated[str, AfterValidator(_absolute)]
FolderName = Annotated[str, AfterValidator(_folder_name)]
PhaseName = Annotated[str, AfterValidator(_phase_name)]
Prompt = Annotated[str, AfterValidator(_prompt)]
Outside = Annotated[str, AfterValidator(_module_and_class)]
