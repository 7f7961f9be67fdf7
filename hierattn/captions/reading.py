"""A caption file's images, each with its captions and split."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierattn.captions import json_tables
from hierattn.captions.columns import YES, choose_columns, is_header, key_of
from hierattn.captions.report import EMPTY, ReadReport
from hierattn.captions.split_names import SEEDED, splits_named
from hierattn.captions.tables import IsHeader, NotCaptions, Table, read_delimited, read_workbook
from hierattn.config.schema import Data
from hierattn.errors import UserError
from hierattn.files import parse_json, read_text
from hierattn.text.cleaning import MAX_CAPTION_CHARACTERS, clean_caption, clean_id, from_cell
from hierattn.text.vocabulary import UNSPACED

#: VizWiz marks its stock answers and its spam, and its own reader leaves them out.
FLAGS = ("is_precanned", "is_rejected")
UNREAD_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".arrow", ".pkl", ".pickle", ".h5", ".docx")
QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""


@dataclass
class Entry:
    """One image of a caption file."""

    name: str
    captions: list[str] = field(default_factory=list)
    split: str | None = None
    id: str | None = None
    folder: Path | None = None  # The caption file's folder.
    confined: bool = False  # True if the image must be below that folder.


def read_tables(path: Path, is_header: IsHeader) -> list[Table]:
    suffix = path.suffix.lower()
    if suffix in UNREAD_FORMATS:
        raise NotCaptions(f"{path}: {suffix} files are not read; save it as .xlsx, .csv, .json or .jsonl")
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(path, is_header)
    text = read_text(path)
    if suffix in (".jsonl", ".ndjson"):
        return [json_tables.read_lines(text, path)]
    return json_tables.read_json(text, path) if suffix == ".json" else [read_delimited(text, path, is_header)]


def read_captions(path: Path, data: Data | None = None, report: ReadReport | None = None) -> list[Entry]:
    """Images in the order of their first mention."""
    data, report = data or Data(), report or ReadReport()
    tables = read_tables(path, lambda cells: is_header(cells, data))
    parts = [table.part for table in tables if table.rows]
    splits = splits_named(parts)
    if len(parts) > 1 and len(splits) < len(parts):
        raise UserError(f"{path} has captions in {' and '.join(parts)}; keep one, or name them train, val and test")
    entries: dict[str, Entry] = {}
    for table in tables:
        for place in table.passed:
            report.leave_out("titles and notes", place)
        if table.rows:
            split = splits.get(table.part) if len(parts) > 1 and data.splits != SEEDED else None
            if split:
                report.origins[split] = f"{table.part} in {path.name}"
            _gather(entries, table, path, split, data, report)
    if not any(entry.captions for entry in entries.values()):
        raise NotCaptions(f"{path} holds no captions")
    return list(entries.values())


def _gather(
    entries: dict[str, Entry], table: Table, path: Path, given: str | None, data: Data, report: ReadReport
) -> None:
    columns = choose_columns(table, path, data)
    report.notes.append(f"Read {path} ({table.part}): {columns}." if table.part else f"Read {path}: {columns}.")
    plain = from_cell if table.format == "cells" else str
    refuse_word_lists(
        [_items(row.cells.get(key), row.where) for key in columns.captions for row in table.rows[:1000]], path
    )
    for cells, where in table.rows:
        name = re.sub(r"(#[A-Za-z_-]+)?#\d+$", "", plain(columns.image(cells)))  # A token file saved as a table.
        if not name:
            raise UserError(f"{where}: a caption has no image name")
        entry = entries.setdefault(name, Entry(name, folder=path.parent))
        place, found = f"{name} ({where.removeprefix(f'{path}, ')})".replace(f" ({name})", ""), 0
        for item in (item for key in columns.captions for item in _items(cells.get(key), where)):
            if caption := clean_caption(_text_of(item), where):
                found += 1
                if flag := flag_of(item) or flag_of(cells):
                    report.leave_out(f"marked {flag}", place, captions=1)
                else:
                    entry.captions.append(plain(caption))
        if not found and any(key in cells and cells[key] != [] for key in columns.captions):
            report.leave_out(EMPTY, place, captions=1)
        if split := columns.split_of(cells, where) or given:
            if entry.split not in (None, split):
                raise UserError(f"{where}: {name} is in two splits, {entry.split} and {split}")
            entry.split = split
            report.origins.setdefault(split, f"the column {columns.split}")
        number = cells.get("cocoid", cells.get("imgid")) if table.format in ("objects", "coco") else None
        if entry.id is None and number is not None:
            entry.id = clean_id(number)


def _text_of(item: Any) -> Any:
    return next((item[k] for k in ("raw", "caption", "text") if k in item), item) if isinstance(item, dict) else item


def flag_of(item: Any) -> str | None:
    marks = item.items() if isinstance(item, dict) else ()
    return next(
        (key for key, x in marks if key[:2].lower() == "is" and key_of(key) in FLAGS and str(x).lower() in YES), None
    )


def _items(value: Any, where: str) -> list[Any]:
    """A cell's captions. A table holds a list as the text that JSON, Python or NumPy prints for it."""
    if isinstance(value, list):
        return [item for item in value if item is not None]
    if not isinstance(value, str) or len(value) > 10 * MAX_CAPTION_CHARACTERS:
        return [] if value is None else [value]
    if re.fullmatch(rf"\s*[\[({{]\s*(?:{QUOTED}\s*(?:,\s*)?)+[\])}}]\s*|\[\]", value, re.DOTALL):
        return list(_literals(re.findall(QUOTED, value, re.DOTALL), where)) or [""]
    if re.match(r"""\s*\[\s*[\[{]?\s*["']""", value) and re.search(r"""["']\s*[,:]\s*["']""", value):
        raise UserError(f"{where}: this looks like a list, but not a whole one of captions; give one caption a row")
    return [value]


def _literals(quoted: Iterable[str], where: str) -> Iterator[str]:
    for text in quoted:
        try:
            yield json.loads(text, strict=False) if text[0] == '"' and "\\x" not in text else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            raise UserError(f"{where}: cannot read {text:.40} in this list of captions") from None


def refuse_word_lists(lists: Iterable[list[Any]], path: Path) -> None:
    """A tokenised caption would otherwise be read as one caption for each word."""
    long = [items for items in lists if len(items) > 2 and all(isinstance(item, str) for item in items)]
    words = [
        items
        for items in long
        if not any(" " in item.strip() for item in items)
        and len(re.sub(f"[{UNSPACED}]", "...", "".join(items))) < 12 * len(items)
    ]
    if 2 * len(words) > len(long) or any(len(items) > 5 for items in words):
        raise UserError(
            f"{path}: {words[0]!s:.60} could be one caption's words, or a caption each; join the words with spaces, "
            "or give each caption a row of its own"
        )


def read_by_id(path: Path, report: ReadReport | None = None) -> dict[str, list[str]]:
    """For scoring: COCO annotations, COCO results or `{id: captions}`. An empty caption is kept."""
    content = parse_json(read_text(path), path)
    if isinstance(content, dict) and "annotations" in content:
        content = content["annotations"]
    if isinstance(content, dict):
        content = [{"image_id": image, "caption": captions} for image, captions in content.items()]
    if not isinstance(content, list) or not content:
        raise UserError(f"{path} holds no captions; expected COCO annotations, COCO results or {{id: [captions]}}")
    result: dict[str, list[str]] = {}
    for number, item in enumerate(content, 1):
        if not isinstance(item, dict) or not {"image_id", "caption"} <= set(item):
            raise UserError(f'{path}, item {number}: expected an object with "image_id" and "caption"')
        image = clean_id(item["image_id"])
        captions = result.setdefault(image, [])
        for text in item["caption"] if isinstance(item["caption"], list) else [item["caption"]]:
            if report and (flag := flag_of(item) or flag_of(text)):
                report.leave_out(f"marked {flag}", image, captions=1)
            else:
                captions.append(clean_caption(_text_of(text), f"{path}, image {image}"))
    refuse_word_lists((item["caption"] for item in content if isinstance(item["caption"], list)), path)
    return result
