"""The mark that tells a model's draft from a person's caption.

A mark holds a digest of the text that the model wrote. Once someone changes that text, in any program, the mark no
longer fits it, and the caption is theirs.
"""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierattn.data.images.identity import identify
from hierattn.data.text.cleaning import one_line
from hierattn.system.files import digest

#: The column of a caption table that holds the marks.
COLUMN = "drafted_by"
#: In version 1, `image` was the digest of the whole file, and there was no confidence.
FORMAT_VERSION = 2
MARK = re.compile(r"\s*(.*?) \[v([12]) image (\w+) text (\w+)(?: confidence (\d(?:\.\d+)?))?\]\s*")


def text_digest(text: str) -> str:
    """White space and Unicode forms do not count, since programs change those when they only save a file again."""
    return digest(one_line(text))[:12]


@dataclass(frozen=True)
class Mark:
    model: str
    image: str  # The digest of the picture that the model saw.
    text: str  # The digest of the text that it wrote.
    confidence: float | None = None
    version: int = FORMAT_VERSION

    @classmethod
    def of(cls, model: str, image: str, text: str, confidence: float | None = None) -> "Mark":
        return cls(one_line(model), image, text_digest(text), None if confidence is None else round(confidence, 3))

    @classmethod
    def parse(cls, written: object) -> "Mark | None":
        if not (isinstance(written, str) and " [v" in written and (match := MARK.fullmatch(written))):
            return None
        return cls(match[1], match[3], match[4], float(match[5]) if match[5] else None, int(match[2]))

    def fits(self, text: str) -> bool:
        """True if the text is still the model's."""
        return self.text == text_digest(text)

    def shows(self, image: Path) -> bool:
        """True if the file holds the picture that the model saw."""
        return self.image in (identify(image) or ())

    def moved_to(self, text: str, image: Path) -> "Mark":
        """The same model's mark for another text of that image, or for a part of the same text."""
        identity = identify(image)
        if identity and self.image in identity:
            return Mark.of(self.model, identity.picture, text, self.confidence)
        return dataclasses.replace(self, text=text_digest(text))

    def __str__(self) -> str:
        confidence = "" if self.confidence is None else f" confidence {self.confidence:g}"
        return f"{self.model} [v{self.version} image {self.image} text {self.text}{confidence}]"


def is_mark_column(name: str, values: Iterable[Any]) -> bool:
    """A person may retype the header in any way, so the marks themselves count too."""
    return re.sub(r"[\W_]", "", name.lower()) == COLUMN.replace("_", "") or any(map(Mark.parse, values))


def looks_like_confidence(cell: object) -> bool:
    """True for a number as we write it, or as a spreadsheet saves that again. A person may use the column otherwise."""
    return bool(re.fullmatch(r"0[.,]\d+|1[.,]0+", str(cell).strip()))
