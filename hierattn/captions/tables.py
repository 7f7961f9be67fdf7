"""CSV, TSV, Flickr token files and spreadsheets, as rows of named cells."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hierattn.errors import UserError
from hierattn.text.cleaning import MAX_CAPTION_CHARACTERS, clean_id

DELIMITERS = "\t|;,"
IMAGE_NAME = r"[^\t\n]*?\.(?:jpe?g|png|webp|tiff?|bmp|gif|avif|jfif|hei[cf])(?:#\d+)?"
#: The name, any tag for the language, the caption's number and the caption.
TOKEN_LINE = re.compile(r"\s*(\S[^\t]*?)(?:#([A-Za-z_-]+))?#\d+(\t|[ \xa0]|$)(.*)")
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
    format: Literal["cells", "tokens", "lines", "objects", "coco", "sidecars"]
    rows: list[Row] = field(default_factory=list)
    #: The places of titles and repeated headers.
    passed: list[str] = field(default_factory=list)
    #: The sheet or key that holds it, where a file has several.
    part: str = ""


def is_image_name(text: str) -> bool:
    return bool(re.fullmatch(IMAGE_NAME, text.strip(), re.IGNORECASE))


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:MAX_CAPTION_CHARACTERS]], delimiter=delimiter, skipinitialspace=True), [])


def no_header(path: Path, first: Sequence[str]) -> NotCaptions:
    found = f" (it begins {', '.join(first)[:80]!r})" if first and all(map(str.isprintable, first)) else ""
    return NotCaptions(
        f'{path}: found no header that names the columns{found}; make the first line "image,caption", or name '
        "them with --set data.image_column=NAME data.caption_column=NAME"
    )


def read_delimited(text: str, path: Path, is_header: IsHeader) -> Table:
    """Anything above the header, or above the first row where there is none, is a title."""
    lines = text.split("\n")
    for start, line in enumerate(lines[:TOP]):
        titles = [f"{path.name}, line {n}" for n, above in enumerate(lines[:start], 1) if above.strip(f" {DELIMITERS}")]
        if match := TOKEN_LINE.fullmatch(line):
            # A name in a token file may have no extension.
            bare = not re.search("[,;|]", match[1]) and (match[3] == "\t" or " " not in match[1])
            if bare or is_image_name(match[1]):
                return Table("tokens", list(_token_rows(lines, start, path)), titles)
        for delimiter in DELIMITERS:
            if is_header(cells := _split_line(line, delimiter)):
                return _table(_records(lines, start + 1, path, delimiter), cells, path, titles, delimiter)
        for delimiter in sorted((d for d in DELIMITERS if d in line), key=line.index):
            cells = _split_line(line, delimiter)
            if len(cells) > 1 and is_image_name(cells[0]):
                above = next((line for line in reversed(lines[:start]) if line.strip(f" {delimiter}")), "")
                if len(_split_line(above.strip(delimiter), delimiter)) > 1:
                    break  # A header that we do not know: which column is the caption?
                return _table(_records(lines, start, path, delimiter), ["image", "caption"], path, titles, delimiter)
    raise no_header(path, [line.replace("\t", " ") for line in lines if line.strip()][:1])


def _token_rows(lines: list[str], start: int, path: Path) -> Iterator[Row]:
    for number, line in enumerate(lines[start:], start + 1):
        if line.strip():
            if not (match := TOKEN_LINE.fullmatch(line)) or "\t" in match[4].strip():
                raise UserError(f"{path}, line {number}: expected image.jpg#0, one tab and the caption")
            column = f"caption_{match[2]}" if match[2] else "caption"
            yield Row({"image": match[1], column: match[4]}, f"{path}, line {number}")


def _records(lines: list[str], start: int, path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    body = lines[start:]
    # Files split by tabs or bars are often written with no quoting, and then a quote is text.
    unquoted = delimiter in "\t|" and not _is_well_quoted(body, delimiter)
    reader = _reader(body, delimiter, csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)
    number = start + 1
    try:
        for cells in reader:
            if any(re.search(rf"\n{IMAGE_NAME}{re.escape(delimiter)}", c, re.IGNORECASE) for c in cells if "\n" in c):
                raise csv.Error("one runs on into the next row")
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {number}: check the double quotes and the length here ({error})") from None


def _table(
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


def _reader(lines: list[str], delimiter: str, quoting: Any) -> Any:
    stream = io.StringIO("\n".join(line.rstrip(" \xa0") for line in lines))
    return csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting)


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    try:
        rows = _reader(lines, delimiter, csv.QUOTE_MINIMAL)
        return not any("\n" in cell and delimiter in cell for row in rows for cell in row)
    except csv.Error:
        return False


def read_workbook(path: Path, is_header: IsHeader) -> list[Table]:
    """Each sheet that has a header, or starts with an image's name. A formula gives its stored value."""
    import openpyxl

    sheets = {}
    try:
        with path.open("rb") as stream:
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs store a wrong size for the sheet, and rows would be lost.
                sheets[sheet.title] = [
                    ["" if value is None else value if isinstance(value, str) else clean_id(value) for value in row]
                    for row in sheet.iter_rows(values_only=True)
                ]
    except Exception as error:  # openpyxl passes on any error of zipfile or of its XML parser.
        raise UserError(f"cannot read {path} as an Excel workbook ({error})") from None
    tables = []
    for title, rows in sheets.items():
        filled = [(number, cells) for number, cells in enumerate(rows, 1) if any(map(str.strip, cells))]
        headless = bool(filled) and is_image_name(filled[0][1][0])
        start = 0 if headless else next((n + 1 for n, (_, cells) in enumerate(filled[:TOP]) if is_header(cells)), None)
        if start is None:
            tables.append(Table("cells", passed=[f"{title}, row {number}" for number, _ in filled], part=title))
            continue
        titles = [f"{title}, row {number}" for number, _ in filled[: max(start - 1, 0)]]
        header = ["image", "caption"] if headless else filled[start - 1][1]
        tables.append(_table(iter(filled[start:]), header, path, titles))
        tables[-1].part = title
    if not any(table.rows for table in tables):
        raise no_header(path, next((cells for rows in sheets.values() for cells in rows if any(cells)), []))
    return tables
