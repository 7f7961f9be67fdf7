"""The mark that tells a model's draft from a person's caption.

A mark holds a digest of the text that the model wrote. Once someone changes that text, in any program, the mark no
longer fits it, and the caption is theirs.
"""

import re
from dataclasses import dataclass

from hierattn.files import digest
from hierattn.text.cleaning import one_line

#: The column of a caption table that holds the marks.
COLUMN = "drafted_by"
FORMAT_VERSION = 1
MARK = re.compile(r"\s*(.*?) \[v(\d+) image (\w+) text (\w+)\]\s*")


def text_digest(text: str) -> str:
    """White space and Unicode forms do not count, since programs change those when they only save a file again."""
    return digest(one_line(text))[:12]


@dataclass(frozen=True)
class Mark:
    model: str
    image: str  # The digest of the image file that the model saw.
    text: str  # The digest of the text that it wrote.

    @classmethod
    def of(cls, model: str, image: str, text: str) -> "Mark":
        return cls(" ".join(model.split()), image, text_digest(text))

    @classmethod
    def parse(cls, written: object) -> "Mark | None":
        match = MARK.fullmatch(written) if isinstance(written, str) else None
        return cls(match[1], match[3], match[4]) if match and int(match[2]) == FORMAT_VERSION else None

    def fits(self, text: str) -> bool:
        """True if the text is still the model's."""
        return self.text == text_digest(text)

    def __str__(self) -> str:
        return f"{self.model} [v{FORMAT_VERSION} image {self.image} text {self.text}]"
