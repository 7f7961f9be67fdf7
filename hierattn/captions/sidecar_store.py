"""The caption store in text files beside the images. A hidden file in each folder holds the drafts' marks."""

import contextlib
import functools
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from hierattn import files
from hierattn.captions.drafts import Mark, text_digest
from hierattn.captions.sidecar_files import TEXT_SUFFIXES, SidecarFinder
from hierattn.captions.store import Caption, CaptionStore, Draft, folder_lock
from hierattn.errors import UserError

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


class SidecarStore(CaptionStore):
    name = "sidecars"

    def __init__(self, images: Sequence[Path] = ()) -> None:
        self._finder, self._marks = SidecarFinder(), functools.cache(MarkFile)
        self._edited: set[Path] = set()
        uncaptioned = [image for image in images if image.exists() and not self._paths(image)]
        for image in uncaptioned:
            if len(os.fsencode(self._new_path(image).name)) > 255:
                raise UserError(f"{image}: its name is too long for a text file beside it; shorten it")
        for image in {image.parent: image for image in uncaptioned}.values():
            files.check_writable(self._new_path(image))

    def _new_path(self, image: Path) -> Path:
        image = Path(os.path.abspath(image))
        by_name = self._finder.shares_its_stem(image) or image.suffix.lower() == ".txt"
        return image.with_name(f"{image.name if by_name else image.stem}.txt")

    def _paths(self, image: Path) -> list[Path]:
        """The image's text files. `texts/` may stand beside `images/`, so the search goes two folders up."""
        image, new = Path(os.path.abspath(image)), self._new_path(image)
        found = self._finder.find(image, image.parent.parent.parent, TEXT_SUFFIXES)
        return [*found, new] if new not in found and os.path.isfile(new) else found

    def draft_mark(self, path: Path, text: str, image: Path) -> Mark | None:
        """The mark, if the text of this sidecar is still a model's draft."""
        return self._marks(path.parent).mark_of(path.name, text, image)

    def _caption(self, path: Path, image: Path) -> Caption | None:
        # A file that is not UTF-8 is a person's all the same.
        text = path.read_text(encoding="utf-8-sig", errors="replace").strip() if path.exists() else ""
        if not text:
            return None
        if mark := self.draft_mark(path, text, image):
            return Caption(text, True, mark)
        if earlier := self._marks(path.parent).by_name.get(path.name):
            self._edited.add(path)
        return Caption(text, False, earlier[-1] if earlier else None)

    def captions(self, image: Path) -> list[Caption]:
        return [caption for path in self._paths(image) if (caption := self._caption(path, image))]

    def put(self, image: Path, draft: Draft) -> None:
        text = "".join(f"{caption}\n" for caption in draft.captions)
        own = [path for path in self._paths(image) if self._is_its_own(path, image)]
        path = next((path for path in own if self._caption(path, image)), own[0] if own else self._new_path(image))
        with folder_lock(path.parent):
            marks, version = self._marks(path.parent), files.version_of(path)
            marks.read_new_lines()
            if all(caption.is_draft for caption in self.captions(image)):
                # The mark goes first, so that no kill leaves a draft that looks like a person's caption.
                marks.add(path.name, Mark.of(draft.model, draft.content, text))
                files.replace_if_unchanged(path, text.encode(), version)

    def _is_its_own(self, path: Path, image: Path) -> bool:
        """True for a file beside the image, which no other image could share."""
        is_named_in_full = path.stem.casefold() == image.name.casefold()
        is_beside = path.parent == Path(os.path.abspath(image)).parent
        return is_beside and (is_named_in_full or not self._finder.shares_its_stem(path.with_name(image.name)))

    def close(self) -> None:
        for path in self._edited:
            with folder_lock(path.parent):
                marks = self._marks(path.parent)
                marks.read_new_lines()
                text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
                if not any(mark.fits(text) for mark in marks.by_name.get(path.name, [])):
                    marks.add(path.name, None)
        self._edited.clear()
