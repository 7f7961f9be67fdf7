"""Which of a table's columns name the image, hold the captions and give the split.

If two columns could hold the captions, the file is refused, and both are named.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from hierattn.app.folders import drafts
from hierattn.app.folders.tables import NotCaptions, Table, is_image_name
from hierattn.config.schema import Data
from hierattn.data.datasets.split_names import SEEDED, SPLIT_NAMES, split_named
from hierattn.data.text.cleaning import clean_name
from hierattn.system.errors import UserError

IMAGE_COLUMNS = ("file_name", "filename", "image", "image_name", "image_path", "image_file", "file", "path",
                 "filepath", "file_path", "img", "photo", "picture", "image_id")  # fmt: skip
CAPTION_COLUMNS = ("caption", "captions", "text", "comment", "sentence", "sentences", "description", "raw")
LIKE_CAPTION = re.compile(r"(^|_)(caption|description|alt)s?(_|$)|^(text|sentence)_")
ABOUT_CAPTION = re.compile(r"_(ids?|number|no|index|count|length|len|tokens|lang|language|source|author|type|score)$")
LIKE_SPLIT = re.compile(r"(^|_)(split|k?fold|partition|subset)s?(_|$)")
YES, NO = ("true", "1", "1.0", "yes", "y", "x"), ("false", "0", "0.0", "no", "n", "")


def key_of(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def stem_of(name: str) -> str:
    """A column's name without its number, so that `caption_1` and `caption_2` both give `caption`."""
    return re.sub(r"_?\d+$", "", key_of(name))


def _named(setting: str | None) -> list[str]:
    return [key_of(name) for name in setting.split(",")] if setting else []


def _is_caption(name: str) -> bool:
    stem = stem_of(name)
    return stem in CAPTION_COLUMNS or bool(LIKE_CAPTION.search(stem) and not ABOUT_CAPTION.search(stem))


def is_header(cells: Sequence[str], data: Data) -> bool:
    keys, chosen = set(map(key_of, cells)), _named(data.caption_column)
    return bool(keys & {*IMAGE_COLUMNS, *_named(data.image_column)}) and any(
        _is_caption(key) or key in chosen or stem_of(key) in chosen for key in keys
    )


@dataclass(frozen=True)
class Columns:
    images: list[str]  # The best first.
    captions: list[str]
    split: str | None
    marks: str | None  # Those of drafts.
    unread: list[str]

    def image(self, cells: dict[str, Any]) -> str:
        """The image's name, joined to its folder if another column holds the folder."""
        given = {key: clean_name(str(cells[key])) for key in self.images if cells.get(key) not in (None, "")}
        name = next(filter(is_image_name, given.values()), next(iter(given.values()), ""))
        for key, other in given.items():
            if other.endswith(f"/{name}"):
                return other
            if key_of(key) in ("filepath", "file_path", "path") and other != name and "/" not in name:
                return name if is_image_name(other) else f"{other.rstrip('/')}/{name}"
        return name

    def split_of(self, cells: dict[str, Any], where: str) -> str | None:
        if self.split is None:
            return None
        text = _text(cells.get(self.split))
        if (marked := _marks(self.split)) and text in YES + NO:
            return marked if text in YES else "test" if marked == "train" else "train"
        if text and not (SPLIT_NAMES.get(text) or split_named(text)):
            raise UserError(
                f"{where}: the split {text!r:.40} is none of train, val and test; correct the column {self.split}, "
                f"or ignore it with --set data.splits={SEEDED}"
            )
        return SPLIT_NAMES.get(text) or split_named(text)

    def __str__(self) -> str:
        read = f"images from {self.images[0]}, captions from {', '.join(self.captions)}"
        return read + (f"; not read: {', '.join(self.unread)}" if self.unread else "")


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip().lower()


def _marks(column: str) -> str | None:
    """The split that a yes-or-no column, such as `is_test`, is about."""
    return split_named(re.sub(r"^(is|in|for)_?", "", key_of(column)))


def is_split_column(name: str, value: Any) -> bool:
    """True if a cell may say which split its image is in."""
    return bool(LIKE_SPLIT.search(key_of(name)) or _marks(name)) or _text(value) in SPLIT_NAMES


def choose_columns(table: Table, path: Path, data: Data) -> Columns:
    values: dict[str, list[Any]] = {}
    for row in table.rows:
        for name, value in row.cells.items():
            values.setdefault(name, []).extend([] if value in (None, "", []) else [value])

    def chosen(setting: str, given: str | None) -> list[str]:
        for key in _named(given):
            if not any(key in (key_of(name), stem_of(name)) for name in values):
                raise UserError(f"data.{setting}: {path} has no column {key}, only {', '.join(values)}")
        return [name for name in values if {key_of(name), stem_of(name)} & set(_named(given))]

    images = chosen("image_column", data.image_column) or _image_columns(table, path, values)
    marks = next((name for name, found in values.items() if drafts.is_mark_column(name, found)), None)
    others = {name: found for name, found in values.items() if name not in (*images, marks) and found}
    captions = chosen("caption_column", data.caption_column) or _caption_columns(table, path, values, others)
    others = {name: found for name, found in others.items() if name not in captions}
    split = (
        None
        if data.splits == SEEDED
        else next(iter(chosen("splits", data.splits) or _split_columns(path, others)), None)
    )
    unread = [] if table.format == "coco" else [name for name in others if name not in (split, "cocoid", "imgid")]
    return Columns(images, captions, split, marks, unread)


def _no_column(path: Path, what: str, values: dict[str, list[Any]]) -> NotCaptions:
    return NotCaptions(
        f"{path}: none of its columns ({', '.join(list(values)[:12]):.200}) is known to hold the {what}s; name one "
        f"with --set data.{what}_column=NAME, or see docs/photographs/own-data.md for the formats that are read"
    )


def _image_columns(table: Table, path: Path, values: dict[str, list[Any]]) -> list[str]:
    known = [name for key in IMAGE_COLUMNS for name in values if key_of(name) == key]
    if not known:
        raise _no_column(path, "image", values)
    for cells, where in table.rows if len(known) > 1 else []:
        names = {n: PurePosixPath(clean_name(x)).name for n in known if isinstance(x := cells.get(n), str)}
        if len(set(filter(is_image_name, names.values()))) > 1:
            raise UserError(
                f"{where}: the columns {' and '.join(names)} name different images; choose with --set "
                "data.image_column=NAME"
            )
    return known


def _is_prose(values: list[Any]) -> bool:
    return 2 * sum(
        isinstance(x, str) and len(x.split()) > 2 and not is_image_name(x) and x[0] != "[" for x in values
    ) > len(values)


def _caption_columns(table: Table, path: Path, values: dict[str, list[Any]], filled: dict[str, list[Any]]) -> list[str]:
    if table.format == "coco":
        return ["captions"]
    named = [name for name in filled if _is_caption(name)]
    named = [
        name for name in named if not all(re.fullmatch(r"[\d.]+|true|false", _text(x)) for x in filled[name])
    ] or named
    stems = {stem_of(name) for name in named}
    if stems & {"caption", "captions"}:  # A `comment` column holds the captions only if no column has a better name.
        named = [name for name in named if stem_of(name) != "comment"]
    elif named:
        named = [name for name in filled if name in named or _is_prose(filled[name])]
    # The choice is not ambiguous if each row fills only one of these columns.
    spellings = {stem_of(name) for name in named} <= set(CAPTION_COLUMNS) and table.format != "cells"
    if len(choices := list(dict.fromkeys(map(stem_of, named)))) > 1:
        if not spellings or any(len({stem_of(n) for n in named if n in row.cells}) > 1 for row in table.rows):
            raise UserError(
                f"{path}: the captions could be in {' or '.join(choices)}; choose with --set data.caption_column=NAME"
            )
    if not (named := [name for name in values if stem_of(name) in choices] or list(filter(_is_caption, values))):
        raise _no_column(path, "caption", values)
    return named


def _split_columns(path: Path, filled: dict[str, list[Any]]) -> list[str]:
    sure, unsure = [], []
    for name, values in filled.items():
        texts = {_text(x) for x in values if not isinstance(x, list | dict)}
        splits = {SPLIT_NAMES.get(text) or split_named(text) for text in texts}
        if key_of(name) == "split" or (splits and None not in splits):
            sure.append(name)
        elif len(splits - {None}) > 1 or LIKE_SPLIT.search(key_of(name)) or (_marks(name) and texts <= {*YES, *NO}):
            unsure.append(name)
    if len(sure) > 1 or (unsure and not sure):
        raise UserError(
            f"{path}: {' or '.join(sure or unsure)} may give the splits; choose a column of train, val and test with "
            f"--set data.splits=NAME, or draw them at random with --set data.splits={SEEDED}"
        )
    return sure
