"""The caption store in text files beside the images. A hidden file in each folder holds the drafts' marks."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from hierattn import files
from hierattn.captions.drafts import Mark
from hierattn.captions.mark_file import MarkFile
from hierattn.captions.sidecar_files import TEXT_SUFFIXES, SidecarFinder
from hierattn.captions.store import Caption, CaptionStore, Change, Draft, first_of, folder_lock
from hierattn.errors import UserError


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

    def _read(self, path: Path) -> str:
        # A file that is not UTF-8 is a person's all the same.
        return path.read_text(encoding="utf-8-sig", errors="replace").strip() if path.exists() else ""

    def _content_with(self, path: Path, text: str) -> bytes:
        """What the file holds once its caption is `text`."""
        return f"{text}\n".encode() if text else b""

    def _caption(self, path: Path, image: Path) -> Caption | None:
        if not (text := self._read(path)):
            return None
        if mark := self.draft_mark(path, text, image):
            return Caption(text, True, mark)
        if earlier := self._marks(path.parent).by_name.get(path.name):
            self._edited.add(path)
        return Caption(text, False, earlier[-1] if earlier else None)

    def captions(self, image: Path) -> list[Caption]:
        return [caption for path in self._paths(image) if (caption := self._caption(path, image))]

    def files_of(self, image: Path) -> list[Path]:
        return self._paths(image)

    def _own_path(self, image: Path) -> Path:
        """The file that takes the image's drafts."""
        own = [path for path in self._paths(image) if self._is_its_own(path, image)]
        return next((path for path in own if self._caption(path, image)), own[0] if own else self._new_path(image))

    def _draft_text(self, draft: Draft) -> str:
        return "\n".join(draft.captions)

    def put(self, image: Path, draft: Draft) -> None:
        text, path = self._draft_text(draft), self._own_path(image)
        with folder_lock(path.parent):
            version = files.version_of(path)
            self._marks(path.parent).read_new_lines()
            if all(caption.is_draft for caption in self.captions(image)):
                self._write(path, text, Mark.of(draft.model, draft.content, text), version)

    def _write(self, path: Path, text: str, mark: Mark | None, version: tuple[int, ...]) -> bool:
        """The caller holds the folder's lock. Returns False if the file no longer had `version`."""
        marks, content = self._marks(path.parent), self._content_with(path, text)
        if mark:  # The mark goes first, so that no kill leaves a draft that looks like a person's caption.
            marks.add(path.name, self._mark_once_written(mark, content))
        is_written = files.replace_if_unchanged(path, content, version) is not None
        if is_written and not mark and path.name in marks.by_name:
            marks.add(path.name, None)
        return is_written

    def _mark_once_written(self, mark: Mark, content: bytes) -> Mark:
        return mark

    def _path_to_change(self, image: Path) -> Path:
        """The file that holds the image's first caption, or that will."""
        first = first_of(self.captions(image))
        holding = (path for path in self._paths(image) if first and self._caption(path, image) == first)
        return next(holding, self._own_path(image))

    def change(self, changes: Sequence[Change]) -> list[Change]:
        made = []
        for change in changes:
            path, new = self._path_to_change(change.image), change.new
            if "\ufffd" in self._read(path):
                raise UserError(f"{path} is not UTF-8 text, so changing it would lose letters; save it as UTF-8")
            with folder_lock(path.parent):
                version = files.version_of(path)
                self._marks(path.parent).read_new_lines()
                if change.would_lose(first_of(self.captions(change.image))):
                    continue
                if self._write(path, new.text if new else "", new.mark if new and new.is_draft else None, version):
                    made.append(change)
        return made

    def forget(self) -> None:
        self._finder = SidecarFinder()
        self._marks.cache_clear()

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
                text = self._read(path)
                if not any(mark.fits(text) for mark in marks.by_name.get(path.name, [])):
                    marks.add(path.name, None)
        self._edited.clear()
