"""A folder's photographs with their captions, as the page shows them. Its methods may be called from any thread."""

import dataclasses
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierattn.app.folders.stores.base import Caption, CaptionStore, Change, Draft, first_of
from hierattn.app.review.journal import Event, Journal
from hierattn.app.review.stores import is_inside
from hierattn.data.images.finding import search
from hierattn.data.text.cleaning import clean_caption, clean_lines, one_line, printable
from hierattn.system import files
from hierattn.system.errors import UserError

#: The hidden folder in which review keeps its journal and the models that it has trained.
WORKSPACE = ".hierattn"
STATUSES = ("none", "draft", "accepted", "edited", "yours")
#: Reading the folder pauses for the page's requests after this many images.
RESCAN_GROUP, PAUSE_SECONDS = 100, 0.01


@dataclass
class Item:
    id: str
    name: str
    path: Path
    caption: Caption | None = None
    text: str = ""  # The caption as the page shows it. Of a draft with several lines, that is the first.
    others: list[str] = field(default_factory=list)  # A person's further captions.
    status: str = "none"
    confidence: float | None = None
    lost: str | None = None  # What the person saved here, if another program has changed that since.
    is_touched: bool = False  # True if a person has had a hand in it, so that it is not drafted again.
    problem: str | None = None  # Why it cannot be drafted.


FILTERS: dict[str, Callable[[Item], bool]] = {
    "all": lambda item: True,
    "todo": lambda item: item.status == "draft" or (item.status == "none" and not item.is_touched),
    "lost": lambda item: item.lost is not None,
}


class Collection:
    def __init__(self, folder: Path, images: Sequence[Path], store: CaptionStore) -> None:
        """`folder` has no links in its path."""
        self.folder, self.store, self.workspace = folder, store, folder / WORKSPACE
        self.journal = Journal(self.workspace / "review.jsonl")
        self.lock = threading.RLock()
        self.items: dict[str, Item] = {}
        self.left_out: set[Path] = set()  # Images that lie outside the folder, or whose captions do.
        self.version = 0  # It grows with every change.
        self._undoable: list[tuple[list[Change], dict[Path, str]]] = []
        self._by_path: dict[Path, Item] = {}
        self._real_folders: dict[str, str] = {}
        # The page opens on the first few, while a large folder's other captions are read.
        self.is_read = threading.Event()
        self._take(images[:RESCAN_GROUP])
        threading.Thread(target=self._take_all, args=(images,), daemon=True).start()

    def _take_all(self, images: Sequence[Path]) -> None:
        try:
            with self.lock:
                self.store.follow_moves(images)
            self._take_in_groups(images)
        finally:
            self.is_read.set()
            self.version += 1

    def _take_in_groups(self, images: Sequence[Path]) -> None:
        for start in range(0, len(images), RESCAN_GROUP):
            time.sleep(PAUSE_SECONDS)
            with self.lock:
                self._take(images[start : start + RESCAN_GROUP])

    def is_inside(self, path: Path) -> bool:
        return is_inside(path, self.folder)

    def _was_inside(self, path: Path) -> bool:
        """As `is_inside`, but it follows a folder's links once for each scan, which is much quicker."""
        folder = os.path.dirname(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        if self._real_folders[folder] != folder or os.path.islink(path):
            return self.is_inside(path)
        return os.fspath(path).startswith(os.path.join(self.folder, ""))

    def _take(self, images: Sequence[Path]) -> None:
        prefix = len(os.path.join(self.folder, ""))
        for path in images:
            if path not in self._by_path:
                name = printable(str(path)[prefix:].replace(os.sep, "/"))
                item = Item(files.digest(str(path)), name, path)
                self._by_path[path] = self.items[item.id] = item
            self._read(self._by_path[path])

    def _remove(self, item: Item) -> None:
        del self.items[item.id], self._by_path[item.path]
        self.version += 1

    def _read(self, item: Item) -> None:
        if not all(map(self._was_inside, [item.path, *self.store.files_of(item.path)])):
            self.left_out.add(item.path)
            self._remove(item)
            return
        before, captions = dataclasses.replace(item), self.store.captions(item.path)
        item.caption = caption = first_of(captions)
        item.text = _shown_text(caption)
        item.others = [other.text for other in captions if other is not caption and not other.is_draft]
        event = self.journal.latest.get(item.name)
        is_current = event is not None and one_line(event.text) == one_line(item.text)
        is_persons = event is not None and event.kind in ("accepted", "edited")
        item.is_touched = event is not None and event.kind != "draft" and (is_current or is_persons)
        item.confidence = None
        if caption and caption.is_draft:
            item.status = "draft"
            item.confidence = event.confidence if event and is_current else caption.confidence
        elif caption and event and is_persons and is_current:
            item.status = event.kind
        else:
            item.status = "none" if not caption else "edited" if caption.mark or is_persons else "yours"
        is_undone = item.status == "draft" or not is_current
        item.lost = event.text if event and is_persons and event.text and is_undone else None
        self.version += item != before

    def rescan(self) -> None:
        """Finds the photographs and captions that other programs have added, changed or removed."""
        images = search(self.folder).images
        with self.lock:
            self.store.forget()
            self.store.sync()
            self.store.follow_moves(images)
            self._real_folders.clear()
            for path in self._by_path.keys() - set(images):
                self._remove(self._by_path[path])
        self._take_in_groups(images)

    def sync(self) -> None:
        with self.lock:
            has_news = self.store.sync()
        if has_news:
            self.rescan()

    def snapshot(self) -> list[Item]:
        with self.lock:
            return list(self.items.values())

    def everything(self) -> list[Item]:
        """It waits until the whole folder has been read, so the caller must not hold the lock before that."""
        self.is_read.wait()
        return self.snapshot()

    def find(self, image_id: str) -> Item:
        """The photograph, with its caption as the store has it now."""
        with self.lock:
            if item := self.items.get(image_id):
                self._real_folders.clear()
                self._read(item)
            if image_id not in self.items:
                raise UserError("that photograph is no longer in the folder")
            return self.items[image_id]

    def as_json(self, item: Item) -> dict[str, Any]:
        shown = ("id", "name", "text", "others", "status", "confidence", "lost", "problem")
        return {key: getattr(item, key) for key in shown} | {"skipped": item.name in self.journal.skipped}

    def counts(self) -> dict[str, int]:
        items = self.snapshot()
        counts = Counter(item.status for item in items)
        return {status: counts[status] for status in STATUSES} | {"lost": sum(x.lost is not None for x in items)}

    def listed(self, show: str, text: str, order: str) -> list[Item]:
        skipped, wanted = self.journal.skipped, text.casefold().strip()
        filters = FILTERS | {"skipped": lambda item: item.name in skipped}
        found = list(filter(filters.get(show, lambda item: item.status == show), self.snapshot()))
        if wanted:
            found = [item for item in found if wanted in f"{item.text}\n{item.name}".casefold()]

        def doubt(item: Item) -> tuple[bool, int, float, str]:
            group = {"draft": 0, "none": 1}.get(item.status, 2)
            return item.name in skipped, group, 1.0 if item.confidence is None else item.confidence, item.name

        return sorted(found, key=doubt if order == "confidence" else lambda item: item.name)

    def put_draft(self, item: Item, draft: Draft) -> bool:
        """False if the store refuses it for a description that the page cannot show."""
        with self.lock:
            if item.id not in self.items or self.find(item.id).is_touched:
                return True
            is_written = self.store.put(item.path, draft)
            self._read(item)
            if item.status == "draft" and item.text in draft.captions:
                self.journal.add(
                    [Event(kind="draft", name=item.name, text=item.text, confidence=draft.captions[item.text])]
                )
                self._read(item)
            return is_written or item.status not in ("none", "draft")

    def skip(self, image_id: str) -> None:
        with self.lock:
            self.journal.add([Event(kind="skipped", name=self.find(image_id).name)])
            self.version += 1

    def save(self, image_id: str, seen: str, text: str, kind: str | None = None) -> int | None:
        """Makes `text` a person's caption. Returns the number that undoes it, or None if `seen` is outdated."""
        clean_caption(text, "the caption")  # This refuses one that is too long.
        text = clean_lines(text)
        with self.lock:
            item = self.find(image_id)
            is_unchanged = one_line(text) == one_line(seen) and item.status in ("draft", "accepted")
            change = Change(item.path, Caption(seen, False), Caption(text, False) if text else None)
            return self._change([change], {item.path: kind or ("accepted" if is_unchanged else "edited")})

    def rewrite(self, texts: Sequence[tuple[Item, str]]) -> int | None:
        """Gives several captions new texts, as one change. A draft stays a draft, since nobody has read it."""
        changes, kinds = [], {}
        for item, text in texts:
            new = Caption(text, False) if text else None
            if new and item.caption and item.caption.is_draft and (mark := item.caption.mark):
                new = Caption(text, True, mark.moved_to(text, item.path), item.confidence)
            changes.append(Change(item.path, item.caption, new))
            kinds[item.path] = "changed_draft" if new and new.is_draft else "edited"
        with self.lock:
            return self._change(changes, kinds)

    def undo(self, number: int) -> tuple[list[Item], int]:
        """Returns the photographs of that change, and how many of them have been changed again and are left alone."""
        with self.lock:
            if not 0 <= number < len(self._undoable):
                raise UserError("that change was made before review was last started, and cannot be undone")
            changes, kinds = self._undoable[number]
            changes = [change for change in changes if change.image in self._by_path]
            reverse = self._change(changes, kinds)
            undone = 0 if reverse is None else len(self._undoable[reverse][0])
            return [self._by_path[x.image] for x in changes if x.image in self._by_path], len(changes) - undone

    def _change(self, changes: list[Change], kinds: dict[Path, str]) -> int | None:
        """Makes the changes, and notes each in the journal as its kind. Returns the number that undoes them."""
        items = {change.image: self._by_path[change.image] for change in changes}
        before = {path: dataclasses.replace(item) for path, item in items.items()}
        made = self.store.change(changes)
        events, reverse, earlier_kinds = [], [], {}
        for change in made:
            old, new = before[change.image], change.new
            text = _shown_text(new)
            details = {"kind": kinds[change.image], "confidence": new.confidence if new and new.is_draft else None}
            events.append(Event.model_validate({"name": old.name, "text": text, "replaced": old.text} | details))
            reverse.append(
                Change(change.image, new, old.caption and dataclasses.replace(old.caption, confidence=old.confidence))
            )
            earlier_kinds[change.image] = _kind_of(old)
        self.journal.add(events)
        for item in items.values():
            self._read(item)
        if not made:
            return None
        self._undoable.append((reverse, earlier_kinds))
        return len(self._undoable) - 1


def _shown_text(caption: Caption | None) -> str:
    if caption is None:
        return ""
    return caption.text.split("\n")[0] if caption.is_draft else caption.text


def _kind_of(item: Item) -> str:
    """The kind of event that would leave a photograph as this one is."""
    if item.status == "draft":
        return "changed_draft" if item.is_touched else "draft"
    if item.status == "none":
        return "edited" if item.is_touched else "draft"
    return "found" if item.status == "yours" else item.status
