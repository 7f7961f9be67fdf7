"""A caption file's images, each with its captions and split."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierattn.app.folders import drafts
from hierattn.app.folders.cells import flag_of, items_of, refuse_word_lists, text_of
from hierattn.app.folders.columns import choose_columns, is_header, key_of
from hierattn.app.folders.readers import read_tables
from hierattn.app.folders.tables import NotCaptions, Table
from hierattn.config.schema import Data
from hierattn.data.datasets.report import DRAFT, EMPTY, ReadReport
from hierattn.data.datasets.split_names import SEEDED, splits_named
from hierattn.data.text.cleaning import clean_caption, clean_id, from_cell
from hierattn.system.errors import UserError
from hierattn.system.files import parse_json, read_text


@dataclass
class Entry:
    """One image of a caption file."""

    name: str
    captions: list[str] = field(default_factory=list)
    drafts: list[str] = field(default_factory=list)  # Those of the captions that a model wrote.
    split: str | None = None
    id: str | None = None
    folder: Path | None = None  # The caption file's folder.
    confined: bool = False  # True if the image must be below that folder.
    has_confidence: bool = False  # A row that has one and no mark may be any model's unchecked caption.


class OnlyDrafts(NotCaptions):
    def __init__(self, source: object) -> None:
        super().__init__(
            f"{source} holds only a model's drafts, which nobody has checked; correct the captions that you want to "
            f"train on, or empty their {drafts.COLUMN} cells, or use all drafts with --set data.drafts=true"
        )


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
        raise OnlyDrafts(path) if report.names(DRAFT) else NotCaptions(f"{path} holds no captions")
    return list(entries.values())


def _gather(
    entries: dict[str, Entry], table: Table, path: Path, given: str | None, data: Data, report: ReadReport
) -> None:
    columns = choose_columns(table, path, data)
    report.notes.append(f"Read {path} ({table.part}): {columns}." if table.part else f"Read {path}: {columns}.")
    plain = from_cell if table.format == "cells" else str
    refuse_word_lists(
        [items_of(row.cells.get(key), row.where) for key in columns.captions for row in table.rows[:1000]], path
    )
    named = ((key, cell) for row in table.rows if columns.marks for key, cell in row.cells.items())
    confidences = next(
        (key for key, x in named if key_of(key) == "confidence" and drafts.looks_like_confidence(x)), None
    )
    for cells, where in table.rows:
        name = re.sub(r"(#[A-Za-z_-]+)?#\d+$", "", plain(columns.image(cells)))  # A token file saved as a table.
        if not name:
            raise UserError(f"{where}: a caption has no image name")
        entry = entries.setdefault(name, Entry(name, folder=path.parent))
        place, found = f"{name} ({where.removeprefix(f'{path}, ')})".replace(f" ({name})", ""), 0
        mark = _mark_of(cells, columns.marks, confidences, where)
        entry.has_confidence |= mark is None and bool(cells.get("confidence"))
        for item in (item for key in columns.captions for item in items_of(cells.get(key), where)):
            if caption := clean_caption(text_of(item), where):
                found += 1
                if flag := flag_of(item) or flag_of(cells):
                    report.leave_out(f"marked {flag}", place, captions=1)
                elif not (mark and mark.fits(plain(caption))):
                    entry.captions.append(plain(caption))
                elif data.drafts:
                    entry.captions.append(plain(caption))
                    entry.drafts.append(plain(caption))
                else:
                    report.leave_out(DRAFT, name, captions=1)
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


def _mark_of(cells: dict[str, Any], marks: str | None, confidences: str | None, where: str) -> drafts.Mark | None:
    """A row's mark. Words in the mark's or the confidence's column are the rest of a caption that lacks its quotes."""
    mark = drafts.Mark.parse(cells.get(marks)) if marks else None
    for column in filter(None, [confidences] if mark else [confidences, marks]):
        if isinstance(text := cells.get(column), str) and not re.fullmatch(r"[\d\s.,%eE+-]*", text):
            raise UserError(
                f"{where}: the column {column} holds {text!r:.40}; put a caption that holds the separator in double "
                "quotes, or empty that cell"
            )
    return mark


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
                captions.append(clean_caption(text_of(text), f"{path}, image {image}"))
    refuse_word_lists((item["caption"] for item in content if isinstance(item["caption"], list)), path)
    return result
