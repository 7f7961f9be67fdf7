"""JSON caption files, as rows of named cells."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hierattn.app.folders.readers.layouts import flatten
from hierattn.app.folders.tables import IsHeader, NotCaptions, Row, Table
from hierattn.data.text.cleaning import clean_id
from hierattn.system.errors import UserError
from hierattn.system.files import parse_json, read_text

FORMATS = 'COCO or Karpathy JSON, a list of objects with "file_name" and "caption", one such object a line, or {image: [captions]}'  # noqa: E501


def read_lines(path: Path, is_header: IsHeader) -> list[Table]:
    lines = ((number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip())
    return [Table("lines", _objects((parse_json(line, path, n), f"{path}, line {n}") for n, line in lines))]


def read(path: Path, is_header: IsHeader) -> list[Table]:
    """Several tables where an object holds several lists of objects, such as one for each split."""
    text = read_text(path)
    first, _, rest = text.lstrip().partition("\n")
    if first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{"):
        return read_lines(path, is_header)
    content = parse_json(text, path)
    if isinstance(content, list):
        return [_listed(content, path)]
    if not isinstance(content, dict):
        raise NotCaptions(f"{path}: expected {FORMATS}")
    if "annotations" in content and "images" in content:
        return [_coco(content, path)]
    if isinstance(content.get("images"), list):
        return [_listed(content["images"], path)]
    lists = {key: x for key, x in content.items() if isinstance(x, list) and x and isinstance(x[0], dict)}
    if wrapped := [key for key, x in lists.items() if any(k.lower().startswith(("im", "file")) for k in x[0])]:
        if not any("." in key or key.isdecimal() for key in wrapped):
            return [_listed(lists[key], path, key) for key in wrapped]
    rows = [
        Row(flatten(x if isinstance(x, dict) else {"caption": x}) | {"file_name": name}, f"{path}, {name}")
        for name, x in content.items()
    ]
    return [Table("lines", rows)]


def _listed(items: list[Any], path: Path, part: str = "") -> Table:
    return Table("objects", _objects((item, f"{path}, item {n}") for n, item in enumerate(items, 1)), part=part)


def _objects(items: Iterable[tuple[Any, str]]) -> list[Row]:
    rows = [Row(*item) for item in items]
    for cells, where in rows:
        if not isinstance(cells, dict):
            raise NotCaptions(f"{where} is no object; expected {FORMATS}")
    return [Row(flatten(cells), where) for cells, where in rows]


def _coco(content: dict[str, Any], path: Path) -> Table:
    """A row for each image, which holds its annotations."""
    try:
        images: dict[str, dict[str, Any]] = {
            clean_id(image["id"]): {key: x for key, x in image.items() if not key.endswith("url")}
            | {"file_name": image["file_name"], "cocoid": image["id"], "captions": []}
            for image in content["images"]
        }
        if len(images) < len(content["images"]):
            raise UserError(f"{path}: two images have the same id")
        for number, annotation in enumerate(content["annotations"], 1):
            if (image := clean_id(annotation["image_id"])) not in images:
                raise UserError(f"{path}, annotation {number}: no image has the id {image}")
            images[image]["captions"].append(annotation | {"raw": annotation["caption"]})
    except KeyError as error:
        raise NotCaptions(f"{path}: not a COCO caption file, since an item lacks {error}") from None
    except (TypeError, AttributeError):
        raise NotCaptions(f'{path}: "images" and "annotations" must be lists of COCO objects') from None
    return Table("coco", [Row(cells, f"{path}, image {image}") for image, cells in images.items()])
