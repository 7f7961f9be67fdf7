"""The hidden file in which a folder keeps the marks of drafts that have no room for one themselves."""

import contextlib
import json
import os
from collections import defaultdict
from pathlib import Path

from hierattn import files
from hierattn.captions.drafts import Mark, text_digest

MARKS = ".hierattn-drafts.jsonl"


class MarkFile:
    """The marks of one folder's sidecars. Lines are only ever added, so that one more costs the same at any size.

    A line is `[name, mark]`. A mark of null says that a person has edited the file, and cancels its earlier marks.
    """

    def __init__(self, folder: Path) -> None:
        self.path, self._bytes_read = folder / MARKS, 0
        self.by_name: dict[str, list[Mark]] = defaultdict(list)
        self._by_content: dict[tuple[str, str], Mark] = {}
        self.read_new_lines()

    def read_new_lines(self) -> None:
        if not self.path.exists():
            return
        with self.path.open("rb") as stream:
            stream.seek(self._bytes_read)
            lines = stream.readlines()
            self._bytes_read = stream.tell()
        for line in lines:
            with contextlib.suppress(ValueError, TypeError):  # A crash can cut a line short, before its draft exists.
                name, written = json.loads(line)
                if mark := Mark.parse(written):
                    self.by_name[name].append(mark)
                    self._by_content[mark.image, mark.text] = mark
                elif written is None:
                    for old in self.by_name.pop(name, []):
                        self._by_content.pop((old.image, old.text), None)

    def add(self, name: str, mark: Mark | None) -> None:
        """The caller holds the folder's lock."""
        with self.path.open("a", encoding="ascii") as stream:
            stream.write("\n" + json.dumps([name, str(mark) if mark else None]))
            stream.flush()
            os.fsync(stream.fileno())
        self.read_new_lines()

    def mark_of(self, name: str, text: str, image: Path) -> Mark | None:
        """The mark that fits the text, also where the image and its sidecar have been renamed together."""
        if not self._by_content:
            return None
        digest = text_digest(text)
        if name in self.by_name:
            return next((mark for mark in reversed(self.by_name[name]) if mark.text == digest), None)
        return self._by_content.get((files.file_digest(image), digest)) if image.is_file() else None
