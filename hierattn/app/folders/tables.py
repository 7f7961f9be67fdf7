"""What every reader gives: tables, which are rows of named cells."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hierattn.system.errors import UserError

DELIMITERS = "\t|;,"
IMAGE_NAME = r"[^\t\n]*?\.(?:jpe?g|png|webp|tiff?|bmp|gif|avif|jfif|hei[cf]|jxl|dng|cr[23]|nef|arw)(?:#\d+)?"
#: The header must be among this many lines at the top of a file.
TOP = 50

IsHeader = Callable[[Sequence[str]], bool]


class NotCaptions(UserError):
    """The file has none of the formats of a caption file."""


class Row(NamedTuple):
    cells: dict[str, Any]
    where: str


@dataclass
class Table:
    format: Literal["cells", "tokens", "lines", "objects", "coco"]
    rows: list[Row] = field(default_factory=list)
    #: The places of titles and repeated headers.
    passed: list[str] = field(default_factory=list)
    #: The sheet or key that holds it, where a file has several.
    part: str = ""


def is_image_name(text: str) -> bool:
    return bool(re.fullmatch(IMAGE_NAME, text.strip(), re.IGNORECASE))


def no_header(path: Path, first: Sequence[str]) -> NotCaptions:
    found = f" (it begins {', '.join(first)[:80]!r})" if first and all(map(str.isprintable, first)) else ""
    return NotCaptions(
        f'{path}: found no header that names the columns{found}; make the first line "image,caption", or name '
        "them with --set data.image_column=NAME data.caption_column=NAME"
    )


def table_of(
    records: Iterator[tuple[int, list[str]]], header: list[str], path: Path, titles: list[str], delimiter: str = ""
) -> Table:
    header = [name.strip() for name in header]
    while not header[-1]:
        header.pop()
    names = [f"{name}_{place}" if name in header[:place] else name for place, name in enumerate(header)]
    table = Table("cells", passed=titles)
    for number, cells in records:
        where = f"{path}, {'line' if delimiter else 'row'} {number}"
        while cells and not cells[-1].strip():
            cells.pop()
        if [cell.strip() for cell in cells] == header:
            table.passed.append(f"{path.name}, line {number}")
        elif cells:
            if len(cells) == 2 and header[1:] == ["comment_number", "comment"]:
                cells[1:] = cells[1].split(None, 1)  # Flickr30k has one row that lacks its second bar.
            if len(cells) > len(header):
                advice = f"put a caption that holds {delimiter!r} in double quotes, or " if delimiter else ""
                raise UserError(
                    f"{where}: {len(cells)} fields where {len(header)} are expected; "
                    f"{advice}name every column in a header"
                )
            if delimiter and len(cells) == 1 and not is_image_name(cells[0]):
                if re.search(r"[\s,;|]", cells[0].strip()):
                    raise UserError(f"{where}: expected an image name and a caption, separated by {delimiter!r}")
            table.rows.append(Row(dict(zip(names, cells + [""] * len(names), strict=False)), where))
    return table
