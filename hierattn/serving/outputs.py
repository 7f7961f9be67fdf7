"""Captions for other tools: JSON objects, a CSV file and text files beside the images. Training reads the last two."""

import csv
import functools
import io
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hierattn import files
from hierattn.data.cleaning import from_cell, printable, to_cell
from hierattn.data.tables import DELIMITERS
from hierattn.errors import UserError
from hierattn.vision.images import image_suffixes

if TYPE_CHECKING:
    from hierattn.serving.captioner import Description

HEADER = ["image", "caption", "confidence"]


def as_json(name: str, result: "Description") -> dict[str, Any]:
    found: dict[str, Any] = {"image": name, "caption": result.caption, "confidence": round(result.confidence, 3)}
    if result.truncated:
        found["truncated"] = True
    if result.alternatives:
        found["captions"] = [result.caption, *(other.caption for other in result.alternatives)]
    return found


class CsvFile:
    """Rows are added to what the file has, in its own order of columns, so corrections are kept."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        files.check_writable(path)
        self.path, self.header, self.delimiter = path, HEADER, ","
        self.done: set[str] = set()
        content = path.read_bytes() if path.exists() else b""
        #: How many of the file's bytes stay, and what must follow them.
        self.kept, self.opening = 0, "\ufeff" + ",".join(HEADER) + "\r\n"  # Excel needs the mark to read UTF-8.
        if not content.strip():
            return
        last = content[max(content.rfind(b"\n"), content.rfind(b"\r")) + 1 :]
        is_torn = last.startswith(b'"') and last != content and not last[-1:].isdigit()  # By a crash, or a full disk.
        rows = self._rows(content.removesuffix(last) if is_torn else content)
        if overwrite and "confidence" not in self.header:
            raise UserError(f"caption did not write {path}, so it is not overwritten; choose another name")
        if not overwrite:
            self.kept, self.opening = len(content) - len(last) * is_torn, "\r\n" * bool(last and not is_torn)
            names = (from_cell(row[place]) for row in rows if len(row) > (place := self.header.index("image")))
            self.done = {os.path.abspath(base / name) for name in names for base in (Path(), path.parent)}

    def _rows(self, content: bytes) -> list[list[str]]:
        try:
            text = content.decode("utf-8-sig")
            for self.delimiter in DELIMITERS:  # noqa: B020
                reader = csv.reader(io.StringIO(text, newline=""), delimiter=self.delimiter)
                self.header = [name.strip().lower() for name in next(reader, [])]
                if {"image", "caption"} <= set(self.header):
                    return list(reader)
        except (UnicodeDecodeError, csv.Error) as error:
            raise UserError(f"cannot add to {self.path} ({error}); save it as CSV in UTF-8") from None
        raise UserError(f'{self.path} exists, and does not begin with "image,caption"; choose another name')

    def has(self, image: Path) -> bool:
        return os.path.abspath(printable(image)) in self.done

    def add(self, image: Path, result: "Description") -> None:
        lines = io.StringIO(newline="")
        writer = csv.writer(lines, delimiter=self.delimiter, quoting=csv.QUOTE_NONNUMERIC)
        for found in (result, *result.alternatives):
            cells = to_cell(printable(image)), to_cell(found.caption), round(found.confidence, 3)
            writer.writerow([dict(zip(HEADER, cells, strict=True)).get(name, "") for name in self.header])
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as stream:
            stream.truncate(self.kept)
            self.kept += stream.write((self.opening + lines.getvalue()).encode())
        self.opening = ""


class Sidecars:
    """photo.txt, with a caption on each line. Where photo.jpg and photo.png share a folder, photo.jpg.txt."""

    def __init__(self, images: list[Path], overwrite: bool) -> None:
        self.overwrite = overwrite
        self._stems = functools.cache(
            lambda folder: Counter(p.stem.casefold() for p in folder.glob("*") if p.suffix.lower() in image_suffixes())
        )
        for image in {image.parent: image for image in images if image.exists() and not self.has(image)}.values():
            files.check_writable(self._path(image))

    def _path(self, image: Path) -> Path:
        is_shared = self._stems(image.parent)[image.stem.casefold()] > 1 or image.suffix.lower() == ".txt"
        return image.with_name(f"{image.name if is_shared else image.stem}.txt")

    def has(self, image: Path) -> bool:
        return not self.overwrite and self._path(image).exists()

    def add(self, image: Path, result: "Description") -> None:
        files.write_text(self._path(image), "".join(f"{found.caption}\n" for found in (result, *result.alternatives)))
