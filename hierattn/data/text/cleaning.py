"""Captions, file names and ids, each brought to one spelling."""

import re
import unicodedata
from typing import Any

from hierattn.system.errors import UserError

MAX_CAPTION_CHARACTERS = 10_000
#: What a spreadsheet would run as a formula, with any apostrophes that are already in front of it.
FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")


def clean_caption(caption: Any, where: str) -> str:
    """One line of composed Unicode, with single spaces."""
    if not isinstance(caption, str):
        raise UserError(f"{where}: a caption must be text, not {str(caption)[:40]}")
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise UserError(f"{where}: a caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters")
    return one_line(caption)


def one_line(caption: str) -> str:
    # This removes invisible marks and terminal colour codes.
    caption = re.sub(r"[\u200b\ufeff\xad\ud800-\udfff]|\x1b\[[\d;]*m", "", caption)
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", unicodedata.normalize("NFC", caption)).split())


def clean_lines(caption: str) -> str:
    """Each line as `one_line` gives it. One blank line stays between paragraphs."""
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(one_line, caption.splitlines()))).strip()


def printable(name: object) -> str:
    """A file name whose bytes are not UTF-8 gets U+FFFD for them, so that it can be stored."""
    return re.sub("[\ud800-\udfff]", "\ufffd", str(name))


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().replace("\\", "/").removeprefix("./")


def clean_id(value: Any) -> str:
    """12, 12.0 and "12" are one image."""
    return clean_name(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def to_cell(text: str) -> str:
    """An apostrophe in front makes a spreadsheet show it as text."""
    return f"'{text}" if FORMULA.match(text) else text


def from_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text
