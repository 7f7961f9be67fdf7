"""A captioned image of a data set."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Photo:
    id: str
    name: str  # As the caption file has it.
    path: Path | None  # Imported features need no picture.
    captions: tuple[str, ...]
    content: str | None = None  # The digest of its file, if there is one that can be read.


#: The photographs of "train", "val" and "test".
Splits = dict[str, list[Photo]]
