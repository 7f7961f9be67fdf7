"""CSV, TSV and Flickr token files, read with the csv module."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hierattn.app.folders.tables import (
    DELIMITERS,
    IMAGE_NAME,
    TOP,
    IsHeader,
    Row,
    Table,
    is_image_name,
    no_header,
    table_of,
)
from hierattn.data.text.cleaning import MAX_CAPTION_CHARACTERS
from hierattn.system.errors import UserError
from hierattn.system.files import read_text

#: The name, any tag for the language, the caption's number and the caption.
TOKEN_LINE = re.compile(r"\s*(\S[^\t]*?)(?:#([A-Za-z_-]+))?#\d+(\t|[ \xa0]|$)(.*)")


def split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:MAX_CAPTION_CHARACTERS]], delimiter=delimiter, skipinitialspace=True), [])


def read(path: Path, is_header: IsHeader) -> list[Table]:
    return [_read_lines(_in_token_order(read_text(path).split("\n")), path, is_header)]


def _in_token_order(lines: list[str]) -> list[str]:
    """A token file's columns may be swapped or have others beside them, if only one holds names and one sentences."""
    rows = [line.split("\t") for line in lines if line.strip()]
    if len({len(cells) for cells in rows}) != 1:
        return lines
    columns = list(zip(*rows, strict=True))
    names = [cells for cells in columns if all(re.search(r"#\d+\s*$", x) and is_image_name(x) for x in cells)]
    others = [cells for cells in columns if cells not in names]
    sentences = [cells for cells in others if 2 * sum(len(x.split()) > 1 for x in cells) > len(cells)]
    if len(names) != 1 or len(sentences) != 1:
        return lines
    ordered = (f"{name}\t{sentence}" for name, sentence in zip(names[0], sentences[0], strict=True))
    return [next(ordered) if line.strip() else "" for line in lines]


def _read_lines(lines: list[str], path: Path, is_header: IsHeader) -> Table:
    """Anything above the header, or above the first row where there is none, is a title."""
    for start, line in enumerate(lines[:TOP]):
        titles = [f"{path.name}, line {n}" for n, above in enumerate(lines[:start], 1) if above.strip(f" {DELIMITERS}")]
        if match := TOKEN_LINE.fullmatch(line):
            # A name in a token file may have no extension.
            bare = not re.search("[,;|]", match[1]) and (match[3] == "\t" or " " not in match[1])
            if bare or is_image_name(match[1]):
                return Table("tokens", list(_token_rows(lines, start, path)), titles)
        for delimiter in DELIMITERS:
            if is_header(cells := split_line(line, delimiter)):
                return table_of(_records(lines, start + 1, path, delimiter), cells, path, titles, delimiter)
        for delimiter in sorted((d for d in DELIMITERS if d in line), key=line.index):
            cells = split_line(line, delimiter)
            if len(cells) > 1 and is_image_name(cells[0]):
                above = next((line for line in reversed(lines[:start]) if line.strip(f" {delimiter}")), "")
                if len(split_line(above.strip(delimiter), delimiter)) > 1:
                    break  # A header that we do not know: which column is the caption?
                return table_of(_records(lines, start, path, delimiter), ["image", "caption"], path, titles, delimiter)
    for line in lines[:TOP]:
        if any(map(is_image_name, line.split("\t")[1:])) and re.search(r"#\d+(\t|\s*$)", line):
            raise UserError(
                f"{path}: the image's name is not in the first column; a token file has image.jpg#0, one tab and the "
                "caption, so put the columns in that order, or name them in a header"
            )
    raise no_header(path, [line.replace("\t", " ") for line in lines if line.strip()][:1])


def _token_rows(lines: list[str], start: int, path: Path) -> Iterator[Row]:
    for number, line in enumerate(lines[start:], start + 1):
        if line.strip():
            if not (match := TOKEN_LINE.fullmatch(line)):
                raise UserError(f"{path}, line {number}: expected image.jpg#0, one tab and the caption")
            if "\t" in match[4].strip():
                raise UserError(
                    f"{path}, line {number}: it has an extra column; expected image.jpg#0, one tab and the caption"
                )
            column = f"caption_{match[2]}" if match[2] else "caption"
            yield Row({"image": match[1], column: match[4]}, f"{path}, line {number}")


def _records(lines: list[str], start: int, path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    body = lines[start:]
    reader = _reader(body, delimiter, quoting_of(body, delimiter))
    number = start + 1
    try:
        for cells in reader:
            if any(re.search(rf"\n{IMAGE_NAME}{re.escape(delimiter)}", c, re.IGNORECASE) for c in cells if "\n" in c):
                raise csv.Error("one runs on into the next row")
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {number}: check the double quotes and the length here ({error})") from None


def _reader(lines: list[str], delimiter: str, quoting: Any) -> Any:
    stream = io.StringIO("\n".join(line.rstrip(" \xa0\r\n") for line in lines))
    return csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting)


def quoting_of(lines: list[str], delimiter: str) -> int:
    """Files split by tabs or bars are often written with no quoting, and then a quote is text."""
    if delimiter not in "\t|":
        return csv.QUOTE_MINIMAL
    try:
        rows = _reader(lines, delimiter, csv.QUOTE_MINIMAL)
        runs_on = any("\n" in cell and delimiter in cell for row in rows for cell in row)
    except csv.Error:
        return csv.QUOTE_NONE
    return csv.QUOTE_NONE if runs_on else csv.QUOTE_MINIMAL
