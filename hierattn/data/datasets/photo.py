"""A captioned image of a data set."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Photo:
    id: str
    name: str  # As the caption file has it.
    path: Path | None  # Imported features need no picture.
    captions: tuple[str, ...]
    content: str | None = None  # The digest of its file, if there is one that can be read.
    picture: str | None = None  # The digest of its picture, which a change of metadata leaves as it is.
    drafts: tuple[str, ...] = ()  # Those of the captions that a model wrote.

    def without_drafts(self) -> "Photo":
        persons = Counter(self.captions) - Counter(self.drafts)
        return dataclasses.replace(self, captions=tuple(persons.elements()), drafts=()) if self.drafts else self


#: The photographs of "train", "val" and "test".
Splits = dict[str, list[Photo]]
