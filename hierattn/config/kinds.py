"""Sections of the settings whose kind decides which other keys they have, as pydantic's discriminated unions."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, TypeVar, Union

from pydantic import BeforeValidator, Discriminator, GetCoreSchemaHandler, Tag

from hierattn.config.trees import is_outside
from hierattn.config.validation import Checked, check_value, tag_of

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Code(Checked):
    """What loading found out about an outside class. It is stored with a run, and is no setting of its own."""

    settings: dict[str, Any] = field(default_factory=dict)
    branches: list[str] = field(default_factory=list)
    uses_reward: bool = False
    folder: str | None = None  # None if the module is on the import path.
    digest: str = ""  # The digest of the module's file.


def keys_of(settings: Any) -> list[str]:
    return [own.name for own in dataclasses.fields(settings)]


class Kinds(Generic[Settings]):
    """Annotates such a section. A key that belongs to another kind is dropped, since files inherit from each other."""

    def __init__(
        self,
        classes: Mapping[str, type[Settings]],
        outside: type[Settings],
        other: type[Settings] | None = None,
        key: str = "kind",
    ) -> None:
        """The first of the `classes` is the default. `outside` is for `module:Class`, and `other` for other names."""
        self.classes, self.outside, self.other, self.key = classes, outside, other or outside, key
        self._all = list(dict.fromkeys([*classes.values(), self.outside, self.other]))
        #: The keys that any of the kinds has.
        self.keys = list(dict.fromkeys(name for kind in self._all for name in keys_of(kind)))

    def class_of(self, kind: Any) -> type[Settings]:
        if isinstance(kind, str) and kind in self.classes:
            return self.classes[kind]
        return self.outside if is_outside(kind) else self.other

    def settings(self, kind: str, **values: Any) -> Settings:
        return check_value(Annotated[Any, self], {self.key: kind, **values}, "")

    def _own_values(self, values: Any) -> Any:
        if not isinstance(values := {} if values is None else values, Mapping):
            return values
        kind = values.get(self.key, next(iter(self.classes)))
        kind = "none" if kind is None and "none" in self.classes else kind
        foreign = set(self.keys) - set(keys_of(self.class_of(kind)))
        return {name: value for name, value in values.items() if name not in foreign} | {self.key: kind}

    def _tag(self, values: Any) -> str:
        if isinstance(values, Mapping):
            return tag_of(self.class_of(values[self.key]))
        return tag_of(type(values) if type(values) in self._all else self.other)

    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> Any:
        union: Any = Union[tuple(Annotated[kind, Tag(tag_of(kind))] for kind in self._all)]  # noqa: UP007
        return handler.generate_schema(Annotated[union, Discriminator(self._tag), BeforeValidator(self._own_values)])
