"""Caption files as people have them: COCO and Karpathy JSON, JSON lines, Flickr tokens, CSV, TSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierattn.errors import UserError
from hierattn.files import parse_json, read_text

MAX_CAPTION_CHARACTERS = 10_000
IMAGE_COLUMNS = ("file_name", "filename", "image", "image_name", "image_path", "image_file", "file", "path",
                 "filepath", "file_path", "img", "photo", "picture", "image_id")  # fmt: skip
CAPTION_COLUMNS = ("caption", "captions", "text", "comment", "sentence", "sentences", "description", "raw")
SPLIT_NAMES = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val",
               "dev": "val", "test": "test", "testing": "test", "restval": "restval"}  # fmt: skip
DELIMITERS = "\t|;,"
IMAGE_NAME = r"[^\t\n]*?\.(?:jpe?g|png|webp|tiff?|bmp|gif|avif|jfif)(?:#\d+)?"
TOKEN_LINE = re.compile(r"\s*(\S[^\t]*?)#\d+(?:\t|[ \xa0]|$)(.*)")

Row = tuple[str, list[Any], Any, str]  # Image name, captions, split, place in the file.


@dataclass
class Entry:
    """One image of a caption file."""

    name: str
    captions: list[str] = field(default_factory=list)
    split: str | None = None
    id: str | None = None


def clean_caption(caption: Any, where: str) -> str:
    """One line of composed Unicode, with single spaces."""
    if not isinstance(caption, str):
        raise UserError(f"{where}: a caption must be text, not {str(caption)[:40]}")
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise UserError(f"{where}: a caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters")
    caption = re.sub(r"[\u200b\ufeff\xad\ud800-\udfff]|\x1b\[[\d;]*m", "", caption)  # Invisible marks, colour codes.
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", unicodedata.normalize("NFC", caption)).split())


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().replace("\\", "/").removeprefix("./")


def clean_id(value: Any) -> str:
    """12, 12.0 and "12" are one image."""
    return clean_name(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def read_captions(path: Path) -> list[Entry]:
    """Images in the order of their first mention. Empty captions are left out."""
    text = read_text(path)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        entries = _gather(_object_row(parse_json(line, path, n), f"{path}, line {n}") for n, line in lines)
    elif path.suffix.lower() == ".json":
        entries = _read_json(parse_json(text, path), path)
    else:
        entries = _gather(_table_rows(text, path))
    if not any(entry.captions for entry in entries):
        raise UserError(f"{path} holds no captions")
    return entries


def _gather(rows: Iterator[Row]) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for name, captions, split, where in rows:
        name = re.sub(r"#\d+$", "", clean_name(name))  # A token file that went through a spreadsheet.
        if not name:
            raise UserError(f"{where}: a caption has no image name")
        entry = entries.setdefault(name, Entry(name))
        entry.captions += filter(None, (clean_caption(caption, where) for caption in captions))
        if split := str(split or "").strip().lower():
            if split not in SPLIT_NAMES:
                raise UserError(f"{where}: the split {split!r} is none of train, val and test")
            if entry.split not in (None, SPLIT_NAMES[split]):
                raise UserError(f"{where}: {name} is in two splits, {entry.split} and {split}")
            entry.split = SPLIT_NAMES[split]
    return list(entries.values())


def _columns(names: list[str]) -> tuple[int, list[int], int | None] | None:
    """Where a header has the image, the captions and the split; None if it is no header."""
    keys = [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in names]
    stems = [re.sub(r"_?\d+$", "", key) for key in keys]  # caption_1, caption_2, ...
    image = next((keys.index(key) for key in IMAGE_COLUMNS if key in keys), None)
    caption = next((key for key in CAPTION_COLUMNS if key in stems), None)
    if image is None or caption is None:
        return None
    split = keys.index("split") if "split" in keys else None
    return image, [i for i, stem in enumerate(stems) if stem == caption], split


def _object_row(item: Any, where: str) -> Row:
    columns = _columns(list(item)) if isinstance(item, dict) else None
    if columns is None:
        raise UserError(f'{where}: expected an object with "file_name" and "caption" (or "text")')
    image, captions, split = columns
    values = list(item.values())
    found = [c for i in captions for c in (values[i] if isinstance(values[i], list) else [values[i]])]
    found = [c.get("raw") if isinstance(c, dict) else c for c in found if c is not None]
    name = str(values[image] if values[image] is not None else "")
    if item.get("filepath") and "filename" in item:  # Karpathy's COCO file keeps the folder apart.
        name = f"{item['filepath']}/{name}"
    return name, found, None if split is None else values[split], where


def _read_json(content: Any, path: Path) -> list[Entry]:
    if isinstance(content, dict) and "annotations" in content:
        return _read_coco(content, path)
    if isinstance(content, dict) and isinstance(content.get("images"), list):
        content = content["images"]
    if isinstance(content, dict):
        return _gather((k, v if isinstance(v, list) else [v], None, f"{path}, {k}") for k, v in content.items())
    if not isinstance(content, list):
        raise UserError(f"{path}: expected COCO or Karpathy JSON, a list of objects, or {{image: [captions]}}")
    rows = [_object_row(item, f"{path}, item {n}") for n, item in enumerate(content, 1)]
    ids = {clean_name(row[0]): item.get("cocoid", item.get("imgid")) for row, item in zip(rows, content, strict=True)}
    entries = _gather(iter(rows))
    for entry in entries:
        entry.id = None if ids[entry.name] is None else clean_id(ids[entry.name])
    return entries


def _read_coco(content: dict[str, Any], path: Path) -> list[Entry]:
    try:
        entries = {
            clean_id(i["id"]): Entry(clean_name(i["file_name"]), id=clean_id(i["id"])) for i in content["images"]
        }
        if len(entries) < len(content["images"]):
            raise UserError(f"{path}: two images have the same id")
        for number, annotation in enumerate(content["annotations"], 1):
            where, image = f"{path}, annotation {number}", clean_id(annotation["image_id"])
            if image not in entries:
                raise UserError(f"{where}: no image has the id {image}")
            if caption := clean_caption(annotation["caption"], where):
                entries[image].captions.append(caption)
    except KeyError as error:
        raise UserError(f"{path}: not a COCO caption file, since an item lacks {error}") from None
    except TypeError:
        raise UserError(f'{path}: "images" and "annotations" must be lists of COCO objects') from None
    return list(entries.values())


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:MAX_CAPTION_CHARACTERS]], delimiter=delimiter, skipinitialspace=True), [])


def _table_rows(text: str, path: Path) -> Iterator[Row]:
    """Anything above the header, or above the first row where there is none, is a title."""
    lines = text.split("\n")
    for start, line in enumerate(lines[:50]):
        if (match := TOKEN_LINE.fullmatch(line)) and re.fullmatch(IMAGE_NAME, match[1], re.IGNORECASE):
            return _token_rows(lines, start, path)
        for delimiter in DELIMITERS:
            cells = _split_line(line, delimiter)
            if columns := _columns(cells):
                return _delimited_rows(lines, start + 1, path, delimiter, cells, columns)
        for delimiter in sorted((d for d in DELIMITERS if d in line), key=line.index):
            cells = _split_line(line, delimiter)
            if len(cells) > 1 and re.fullmatch(IMAGE_NAME, cells[0].strip(), re.IGNORECASE):
                above = next((line for line in reversed(lines[:start]) if line.strip(f" {delimiter}")), "")
                if len(_split_line(above.strip(delimiter), delimiter)) > 1:
                    break  # A header that we do not know: which column is the caption?
                return _delimited_rows(lines, start, path, delimiter, ["image", "caption"], (0, [1], None))
    raise UserError(f'{path}: found no header that names the columns; make the first line "image,caption"')


def _token_rows(lines: list[str], start: int, path: Path) -> Iterator[Row]:
    for number, line in enumerate(lines[start:], start + 1):
        if line.strip():
            if not (match := TOKEN_LINE.fullmatch(line)) or "\t" in match[2].strip():
                raise UserError(f"{path}, line {number}: expected image.jpg#0, one tab and the caption")
            yield match[1], [match[2]], None, f"{path}, line {number}"


def _delimited_rows(
    lines: list[str],
    start: int,
    path: Path,
    delimiter: str,
    header: list[str],
    columns: tuple[int, list[int], int | None],
) -> Iterator[Row]:
    image, captions, split = columns
    while not header[-1].strip():
        header = header[:-1]
    body = lines[start:]
    # Files split by tabs or bars are often written with no quoting, and then a quote is text.
    unquoted = delimiter in "\t|" and not _is_well_quoted(body, delimiter)
    reader = _reader(body, delimiter, csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)
    number = start + 1
    try:
        for cells in reader:
            where, number = f"{path}, line {number}", start + reader.line_num + 1
            while cells and not cells[-1].strip():
                cells.pop()
            if not cells or [cell.strip() for cell in cells] == [name.strip() for name in header]:
                continue
            if len(cells) == 2 and captions == [2] and (match := re.fullmatch(r"\d+\s+(\S.*)", cells[1])):
                cells = [cells[0], "", match[1]]  # Flickr30k has one row that lacks its second bar.
            if len(cells) > len(header):
                raise UserError(
                    f"{where}: {len(cells)} fields where {len(header)} are expected; put a caption that "
                    f"holds {delimiter!r} in double quotes, or name every column in a header"
                )
            if len(cells) == 1 and not re.fullmatch(IMAGE_NAME, cells[0].strip(), re.IGNORECASE):
                raise UserError(f"{where}: expected an image name and a caption, separated by {delimiter!r}")
            cells += [""] * (len(header) - len(cells))
            if any(re.search(rf"\n{IMAGE_NAME}{re.escape(delimiter)}", cells[i], re.IGNORECASE) for i in captions):
                raise UserError(f"{where}: check the double quotes here, since one runs on into the next row")
            yield cells[image], [cells[i] for i in captions], None if split is None else cells[split], where
    except csv.Error as error:
        raise UserError(f"{path}, line {number}: check the double quotes and the length here ({error})") from None


def _reader(lines: list[str], delimiter: str, quoting: Any) -> Any:
    stream = io.StringIO("\n".join(line.rstrip(" \xa0") for line in lines))
    return csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting)


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    try:
        rows = _reader(lines, delimiter, csv.QUOTE_MINIMAL)
        return not any("\n" in cell and delimiter in cell for row in rows for cell in row)
    except csv.Error:
        return False


def read_by_id(path: Path) -> dict[str, list[str]]:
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
        texts = item["caption"] if isinstance(item["caption"], list) else [item["caption"]]
        texts = [text.get("caption") if isinstance(text, dict) else text for text in texts]  # pycocoevalcap's own form.
        result.setdefault(image, []).extend(clean_caption(text, f"{path}, image {image}") for text in texts)
    return result
