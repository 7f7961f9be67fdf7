"""The hidden files in which folders record the drafts that have no room for a mark: the lines of text sidecars."""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from hierattn.app.folders.drafts import Mark, text_digest
from hierattn.data.images.identity import identify

MARKS = ".hierattn-drafts.jsonl"
#: "accepted" says that a person took the draft as it was. "edited" says that they wrote something else in that file.
Verdict = Literal["draft", "accepted", "edited"]


class Record(NamedTuple):
    mark: Mark
    verdict: Verdict


class DraftRecords:
    """What the hidden files of several folders say. A draft is found by its picture and its text, wherever it lies.

    A line of a hidden file is `[name, mark]` for a draft, or `[name, mark, verdict]`. Lines are only ever added, so
    that one more costs the same at any size. In version 1, `[name, null]` accepted all of that name's drafts.
    """

    def __init__(self, roots: Iterable[Path] = ()) -> None:
        """It reads the hidden files below the `roots`, and later those above each file that it is asked about."""
        self._bytes_read: dict[str, int] = {}
        #: For the digests of a text and a picture, the latest record of each path.
        self._by_content: dict[str, dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
        #: For a path, the latest record of each text's digest.
        self._by_path: dict[str, dict[str, Record]] = defaultdict(dict)
        #: For a text's digest, the paths that have a mark of version 1 for it.
        self._of_version_1: dict[str, list[str]] = defaultdict(list)
        for root in roots:
            for folder, folders, names in os.walk(os.path.abspath(root)):
                folders[:] = [name for name in folders if not name.startswith(".")]
                if MARKS in names:
                    self._read_with_parents(folder)

    def _read_with_parents(self, folder: str) -> None:
        if folder not in self._bytes_read:
            self.read_new_lines(folder)
            self._read_with_parents(os.path.dirname(folder))

    def read_new_lines(self, folder: str | Path) -> None:
        folder = os.path.abspath(folder)
        start, path = self._bytes_read.setdefault(folder, 0), os.path.join(folder, MARKS)
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return
        with open(path, "rb") as stream:
            stream.seek(start)
            lines = stream.readlines()
            self._bytes_read[folder] = stream.tell()
        for line in lines:
            with contextlib.suppress(ValueError, TypeError):  # A crash can cut a line short, before its draft exists.
                name, written, *verdict = json.loads(line)
                named = os.path.join(folder, name)
                if mark := Mark.parse(written):
                    self._apply(named, Record(mark, verdict[0] if verdict else "draft"))
                elif written is None:
                    for old in list(self._by_path[named].values()):
                        self._apply(named, Record(old.mark, "accepted"))

    def _apply(self, path: str, record: Record) -> None:
        self._by_content[record.mark.text][record.mark.image][path] = record
        self._by_path[path].pop(record.mark.text, None)  # The latest record comes last.
        self._by_path[path][record.mark.text] = record
        if record.mark.version == 1:
            self._of_version_1[record.mark.text].append(path)

    def add(self, path: Path, records: Iterable[Record]) -> None:
        """The caller holds the lock of the path's folder."""
        lines = [[path.name, str(mark)] + ([] if verdict == "draft" else [verdict]) for mark, verdict in records]
        if not lines:
            return
        self._read_with_parents(os.path.dirname(os.path.abspath(path)))
        with (path.parent / MARKS).open("a", encoding="ascii") as stream:
            stream.write("".join("\n" + json.dumps(line) for line in lines))
            stream.flush()
            os.fsync(stream.fileno())
        self.read_new_lines(path.parent)

    def drafts_at(self, path: Path) -> list[Mark]:
        """The marks of the drafts that were written to this path, the latest last."""
        return [x.mark for x in self._by_path.get(os.path.abspath(path), {}).values() if x.verdict == "draft"]

    def mark_of(self, path: Path, text: str, image: Path) -> Mark | None:
        """The mark, if this text in the file at `path` is a model's draft."""
        place = os.path.abspath(path)
        self._read_with_parents(os.path.dirname(place))
        if not self._by_content or (digest := text_digest(text)) not in self._by_content:
            return None
        records: dict[str, Record] = {}
        for picture in reversed(identify(image) or ()):
            records |= self._by_content[digest].get(picture, {})
        accepted = [other for other, record in records.items() if record.verdict == "accepted"]
        if own := records.get(place):
            # Where the accepted file has gone, it was this one, which has been moved back.
            return own.mark if own.verdict == "draft" and all(map(os.path.exists, accepted)) else None
        if records:
            return None if accepted else next(iter(records.values())).mark
        # The picture has been replaced or retouched, and its draft has stayed.
        record = self._by_path.get(place, {}).get(digest) or self._renamed_since_version_1(digest)
        return record.mark if record and record.verdict == "draft" else None

    def _renamed_since_version_1(self, digest: str) -> Record | None:
        """Such a mark misses a picture whose metadata has changed, so it goes by its text once its own file is gone."""
        gone = (path for path in self._of_version_1.get(digest, []) if not os.path.exists(path))
        records = (self._by_path[path][digest] for path in gone)
        return next((record for record in records if record.mark.version == 1), None)
