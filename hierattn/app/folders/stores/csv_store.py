"""The caption store in a CSV file. Other jobs and a person's editor may change the file while it is open."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from hierattn.app.folders.stores.base import Caption, CaptionStore, Change, Draft, first_of, folder_lock
from hierattn.app.folders.stores.csv_sheet import Sheet
from hierattn.system import files
from hierattn.system.errors import UserError

#: Saving takes at most about this share of a job's time, so the cost of a caption does not grow with the file.
SAVING_SHARE = 0.03
#: How long a file that another program has changed must stay the same before it counts as whole.
SETTLING_SECONDS = 0.3
#: How long the last save waits for a file that keeps changing.
PATIENCE_SECONDS = 30


class CsvStore(CaptionStore):
    changes_later_captions = True

    def __init__(self, path: Path) -> None:
        files.check_writable(path)
        self.path = path.resolve() if path.is_symlink() else path
        self.name = str(self.path.absolute())
        #: All of this job's drafts. An editor that opened the file earlier may save it without them.
        self._drafts: dict[Path, Draft] = {}
        self._edited: set[Path] = set()
        self._images: Sequence[Path] = ()  # Those whose rows follow them when they are moved.
        self._next_save, self._has_news = -math.inf, False
        self._read()

    def _read(self) -> None:
        status = files.version_of(self.path)
        try:
            text = self.path.read_bytes().decode() if self.path.exists() else ""
        except UnicodeDecodeError:
            raise UserError(f"{self.path} is not a CSV file in UTF-8; save it as one, or choose another name") from None
        self._sheet, self._status_when_read = Sheet(text, self.path), status
        self.problem = self._sheet.stray_delimiter()
        changes = [self._sheet.follow_moves(self._images)]
        changes += [self._sheet.put(image, draft) for image, draft in self._drafts.items()]
        changes += [self._sheet.remove_old_marks(image) for image in self._edited]
        self._is_changed = any(changes)

    def captions(self, image: Path) -> list[Caption]:
        found = self._sheet.captions(image)
        if any(caption.mark and not caption.is_draft for caption in found):
            self._edited.add(image)
        return found

    def follow_moves(self, images: Sequence[Path]) -> None:
        self._images = images
        self._is_changed |= self._sheet.follow_moves(images)

    def put(self, image: Path, draft: Draft) -> bool:
        self._drafts[image] = draft
        self._is_changed |= self._sheet.put(image, draft)
        if (start := time.monotonic()) >= self._next_save:
            self._save_if_possible()
            self._next_save = time.monotonic() + (time.monotonic() - start) / SAVING_SHARE
        return all(caption.is_draft for caption in self._sheet.captions(image))

    def change(self, changes: Sequence[Change]) -> list[Change]:
        with folder_lock(self.path.parent):
            if self._catch_up():
                made = [change for change in changes if self._change_sheet(change)]
                is_written = False
                try:
                    is_written = self._write()
                finally:
                    if not is_written:  # The sheet must not go on holding what the person is told was not saved.
                        self._read()
                if is_written:
                    return made
        raise UserError(f"another program is writing {self.path}; try again")

    def _change_sheet(self, change: Change) -> bool:
        if change.is_later:
            assert change.old and change.new
            is_made = self._sheet.replace_later(change.image, change.old.text, change.new.text)
            self._is_changed |= is_made
            return is_made
        if change.would_lose(current := first_of(self._sheet.captions(change.image))):
            return False
        if not change.changes_nothing(current):
            self._sheet.replace_first(change.image, change.new)
            self._is_changed = True
        self._drafts.pop(change.image, None)
        return True

    def sync(self) -> bool:
        if self._is_changed or files.version_of(self.path) != self._status_when_read:
            self._save_if_possible()
        has_news, self._has_news = self._has_news, False
        return has_news

    def _save_if_possible(self) -> None:
        # A person may be in the middle of an edit, or have the file open in Excel. `close` tries again.
        try:
            self._save()
        except UserError as error:
            self.problem = f"Nothing can be saved until you mend {error}."
        except PermissionError:
            pass

    def _save(self) -> bool:
        """Returns False if another program is writing the file. Nothing is changed then."""
        with folder_lock(self.path.parent):
            return self._catch_up() and self._write()

    def _catch_up(self) -> bool:
        if (status := files.version_of(self.path)) != self._status_when_read:
            # An editor empties a file before it writes it, so the file is read only once it has stayed the same.
            time.sleep(SETTLING_SECONDS)
            if files.version_of(self.path) != status:
                return False
            self._read()
            self._has_news = True
        return True

    def _write(self) -> bool:
        if self._is_changed:
            written = files.replace_if_unchanged(self.path, self._sheet.text().encode(), self._status_when_read)
            if written is None:
                return False
            self._status_when_read, self._is_changed = written, False
        return True

    def close(self) -> None:
        for image in self._edited:
            self._is_changed |= self._sheet.remove_old_marks(image)
        if self._drafts:
            with folder_lock(self.path.parent):
                files.remove_partial_file(self.path)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (self._drafts or self._is_changed) and not self._save():
            if time.monotonic() > deadline:
                raise UserError(f"another program keeps writing {self.path}; close it, and run the command again")
