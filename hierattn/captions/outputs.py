"""Writes captions to a CSV file, or to text files beside the images. Training reads both."""

import csv
import functools
import io
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from hierattn import files
from hierattn.captions.tables import DELIMITERS
from hierattn.errors import UserError
from hierattn.images.finding import image_suffixes
from hierattn.text.cleaning import from_cell, printable, to_cell

HEADER = ["image", "caption", "confidence"]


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
        # A crash or a full disk can leave the last row cut short.
        is_torn = last.startswith(b'"') and last != content and not last[-1:].isdigit()
        rows = self._rows(content.removesuffix(last) if is_torn else content)
        if overwrite and "confidence" not in self.header:
            raise UserError(f"caption did not write {path}, so it is not overwritten; choose another name")
        if not overwrite:
            self.kept = len(content) - len(last) if is_torn else len(content)
            self.opening = "\r\n" if last and not is_torn else ""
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

    def add(self, image: Path, captions: Mapping[str, float]) -> None:
        """`captions` has each caption with its confidence."""
        lines = io.StringIO(newline="")
        writer = csv.writer(lines, delimiter=self.delimiter, quoting=csv.QUOTE_NONNUMERIC)
        for caption, confidence in captions.items():
            cells = to_cell(printable(image)), to_cell(caption), round(confidence, 3)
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

    def add(self, image: Path, captions: Mapping[str, float]) -> None:
        files.write_text(self._path(image), "".join(f"{caption}\n" for caption in captions))
