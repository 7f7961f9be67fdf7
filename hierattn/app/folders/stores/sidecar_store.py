"""The caption store in text files beside the images. A hidden file in each folder records the drafts' lines."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from hierattn.app.folders.drafts import Mark
from hierattn.app.folders.mark_file import DraftRecords, Record
from hierattn.app.folders.sidecar_files import TEXT_SUFFIXES, SidecarFinder
from hierattn.app.folders.sidecar_text import captions_in
from hierattn.app.folders.stores.base import Caption, CaptionStore, Change, Draft, first_of, folder_lock
from hierattn.data.images.identity import picture_digest
from hierattn.system import files
from hierattn.system.errors import UserError


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def split_off_drafts(records: DraftRecords, path: Path, text: str, image: Path) -> tuple[str, dict[str, Mark]]:
    """What a person wrote of a sidecar's text, and the other lines with their marks."""
    # The whole text may be one draft that an editor has wrapped, or several under one mark of version 1.
    if whole := records.mark_of(path, text, image):
        return "", dict.fromkeys(_lines(text), whole)
    drafted = {line: mark for line in _lines(text) if (mark := records.mark_of(path, line, image))}
    has_gained_paragraphs = len(drafted) == 1 and re.search(r"\n\s*\n", text.strip()) and len(captions_in(text)) == 1
    if has_gained_paragraphs:
        return text, {}
    return "\n".join(line for line in text.split("\n") if line.strip() not in drafted).strip(), drafted


class SidecarStore(CaptionStore):
    name, changes_later_captions = "sidecars", True

    def __init__(self, images: Sequence[Path] = (), roots: Sequence[Path] = ()) -> None:
        """`images` are about to be drafted. Drafts may have been moved anywhere below the folders `roots`."""
        self._roots = roots
        self.forget()
        #: The sidecars, with their images, whose records are out of date: they were edited, renamed or moved.
        self._to_record: dict[Path, Path] = {}
        uncaptioned = [image for image in images if image.exists() and not self.files_of(image)]
        for image in uncaptioned:
            if len(os.fsencode(self._new_path(image).name)) > 255:
                raise UserError(f"{image}: its name is too long for a text file beside it; shorten it")
        for image in {image.parent: image for image in uncaptioned}.values():
            files.check_writable(self._new_path(image))

    def forget(self) -> None:
        self._finder, self._records = SidecarFinder(), DraftRecords(self._roots)

    def _new_path(self, image: Path) -> Path:
        image = Path(os.path.abspath(image))
        by_name = self._finder.shares_its_stem(image) or image.suffix.lower() == ".txt"
        return image.with_name(f"{image.name if by_name else image.stem}.txt")

    def files_of(self, image: Path) -> list[Path]:
        """`texts/` may stand beside `images/`, so the search goes two folders up."""
        image, new = Path(os.path.abspath(image)), self._new_path(image)
        found = self._finder.find(image, image.parent.parent.parent, TEXT_SUFFIXES)
        return [*found, new] if new not in found and os.path.isfile(new) else found

    def _read(self, path: Path) -> str:
        # A file that is not UTF-8 is a person's all the same.
        return path.read_text(encoding="utf-8-sig", errors="replace").strip() if path.exists() else ""

    def _captions_in(self, path: Path, image: Path) -> list[Caption]:
        """At most two: what a person wrote in the file, and the drafts in it."""
        theirs, drafted = split_off_drafts(self._records, path, self._read(path), image)
        recorded, found = self._records.drafts_at(path), []
        if theirs:
            found.append(Caption(theirs, False, recorded[-1] if recorded else None))
        if drafted:
            mark = next(iter(drafted.values()))
            found.append(Caption("\n".join(drafted), True, mark, mark.confidence))
        if (theirs and recorded) or any(mark not in recorded or mark.version == 1 for mark in drafted.values()):
            self._to_record[path] = image
        return found

    def captions(self, image: Path) -> list[Caption]:
        return [caption for path in self.files_of(image) for caption in self._captions_in(path, image)]

    def _own_path(self, image: Path) -> Path:
        """The file that takes the image's drafts."""
        own = [path for path in self.files_of(image) if self._finder.is_its_own(path, image)]
        return next((path for path in own if self._read(path)), own[0] if own else self._new_path(image))

    def put(self, image: Path, draft: Draft) -> bool:
        path = self._own_path(image)
        with folder_lock(path.parent):
            version = files.version_of(path)
            self._records.read_new_lines(path.parent)
            if not all(caption.is_draft for caption in self.captions(image)):
                return False
            # The records go first, so that no kill leaves a draft that looks like a person's caption.
            marks = [draft.mark_of(text).moved_to(line, image) for text in draft.captions for line in _lines(text)]
            self._records.add(path, [Record(mark, "draft") for mark in marks])
            return self._write(path, "\n".join(draft.captions), version)

    def _write(self, path: Path, text: str, version: tuple[int, ...]) -> bool:
        """The caller holds the folder's lock. Returns False if the file no longer had `version`."""
        return files.replace_if_unchanged(path, f"{text}\n".encode() if text else b"", version) is not None

    def change(self, changes: Sequence[Change]) -> list[Change]:
        return [change for change in changes if self._change(change)]

    def _change(self, change: Change) -> bool:
        image, new = change.image, change.new

        def changed() -> Caption | None:
            first = first_of(captions := self.captions(image))
            later = (x for x in captions if x is not first and change.old and x.text == change.old.text)
            return next(later, None) if change.is_later else first

        old, paths = changed(), self.files_of(image)
        holding = (path for path in paths[:: -1 if change.is_later else 1] if old in self._captions_in(path, image))
        path, text = next(holding, self._own_path(image)), new.text if new else ""
        if "\ufffd" in self._read(path):
            raise UserError(f"{path} is not UTF-8 text, so changing it would lose letters; save it as UTF-8")
        with folder_lock(path.parent):
            version = files.version_of(path)
            self._records.read_new_lines(path.parent)
            current = changed()
            if change.would_lose(current) or (change.is_later and not current):
                return False
            if change.changes_nothing(current):
                return True
            if new and new.is_draft and new.mark:
                self._records.add(path, [Record(new.mark.moved_to(line, image), "draft") for line in _lines(text)])
                return self._write(path, text, version)
            if not self._write(path, text, version):
                return False
            for part in dict.fromkeys([text, *_lines(text)]):
                if mark := self._records.mark_of(path, part, image):
                    self._records.add(path, [Record(Mark.of(mark.model, picture_digest(image), part), "accepted")])
            self._bring_records_up_to_date(path, image)
            return True

    def _bring_records_up_to_date(self, path: Path, image: Path) -> None:
        """The caller holds the folder's lock."""
        text, recorded = self._read(path), self._records.drafts_at(path)
        theirs, drafted = split_off_drafts(self._records, path, text, image)
        marks = [mark.moved_to(line, image) for line, mark in drafted.items() if mark.shows(image)]
        # A draft that has come from elsewhere is recorded here too, so that this folder can be copied alone.
        records = [Record(mark, "draft") for mark in marks if mark not in recorded]
        # A draft that was edited stays the person's, even if they type the model's words again.
        gone = [mark for mark in recorded if theirs and not any(map(mark.fits, [text, *_lines(text)]))]
        records += [Record(Mark(mark.model, picture_digest(image), mark.text), "edited") for mark in gone]
        self._records.add(path, records)

    def close(self) -> None:
        for path, image in self._to_record.items():
            if not path.exists():
                continue
            with contextlib.suppress(OSError), folder_lock(path.parent):  # The folder may be read-only.
                self._records.read_new_lines(path.parent)
                self._bring_records_up_to_date(path, image)
        self._to_record.clear()
