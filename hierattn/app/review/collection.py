"""A folder's photographs with their captions, as the page shows them. Its methods may be called from any thread."""

import dataclasses
import os
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hierattn.app.checking.verdict import Doubt
from hierattn.app.folders.drafts import Mark
from hierattn.app.folders.stores.base import Caption, CaptionStore, Change, Draft, first_of
from hierattn.app.review.history import History, Undone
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
    doubts: Sequence[Doubt] = ()  # The words that `check` doubts, in a caption that nobody has read here.

    @property
    def is_persons(self) -> bool:
        return self.status in ("accepted", "edited", "yours")

    @property
    def draft_mark(self) -> Mark | None:
        """None unless its caption is a draft. An edited caption may still carry a mark, which does not count."""
        return self.caption.mark if self.caption and self.caption.is_draft else None


class Gone(UserError):
    """The photograph has been deleted or moved."""


class Collection:
    def __init__(self, folder: Path, images: Sequence[Path], store: CaptionStore) -> None:
        """`folder` has no links in its path."""
        self.folder, self.store, self.workspace = folder, store, folder / WORKSPACE
        self.journal = Journal(self.workspace / "review.jsonl")
        self.lock = threading.RLock()
        self.items: dict[str, Item] = {}
        self.left_out: set[Path] = set()  # Images that lie outside the folder, or whose captions do.
        self.version = 0  # It grows with every change.
        self.history = History()
        self._needs_rescan = False
        self._by_path: dict[Path, Item] = {}
        self._real_folders: dict[str, str] = {}
        # The page opens on the first few, while a large folder's other captions are read.
        self.is_read = threading.Event()
        self._take(images[:RESCAN_GROUP])
        threading.Thread(target=self._take_all, args=(images,), daemon=True).start()

    def _take_all(self, images: Sequence[Path]) -> None:
        try:
            self._take_in_groups(images)
            with self.lock:  # This holds the lock for long in a large folder, so the first screen goes before it.
                self.store.follow_moves(images)
            self._take_in_groups([item.path for item in self.snapshot() if item.status == "none"])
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
        check = self.journal.checks.get(item.name) if item.status == "yours" else None
        item.doubts = ()
        if check and check.text == item.text:
            item.confidence, item.doubts = check.confidence, check.doubts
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
            has_news, self._needs_rescan = self.store.sync() or self._needs_rescan, False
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
            if (item := self.items.get(image_id)) and not item.path.exists():
                self._remove(item)
            elif item:
                self._real_folders.clear()
                self._read(item)
            if image_id not in self.items:
                raise Gone("that photograph is no longer in the folder")
            return self.items[image_id]

    def counts(self) -> dict[str, int]:
        items = self.snapshot()
        counts = Counter(item.status for item in items)
        return {status: counts[status] for status in STATUSES} | {"lost": sum(x.lost is not None for x in items)}

    def note(self, event: Event, item: Item) -> None:
        """Adds what changes no caption to the journal."""
        with self.lock:
            self.journal.add([event])
            if item.id in self.items:
                self._read(item)
            self.version += 1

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

    def skip(self, image_id: str, is_skipped: bool = True) -> int:
        """Returns the number that undoes it."""
        item = self.find(image_id)
        was_skipped = item.name in self.journal.skipped
        self.note(Event(kind="skipped" if is_skipped else "unskipped", name=item.name), item)
        return self.history.add(lambda: Undone([item], 0, self.skip(image_id, was_skipped)))

    def save(self, image_id: str, seen: str, text: str, kind: str | None = None) -> int | None:
        """Makes `text` a person's caption. Returns the number that undoes it, or None if `seen` is outdated."""
        clean_caption(text, "the caption")  # This refuses one that is too long.
        text = clean_lines(text)
        with self.lock:
            item = self.find(image_id)
            is_unchanged = one_line(text) == one_line(seen) and item.status in ("draft", "accepted", "yours")
            change = Change(item.path, Caption(seen, False), Caption(text, False) if text else None)
            return self._change([change], {item.path: kind or ("accepted" if is_unchanged else "edited")})[1]

    def rewrite(self, texts: Sequence[tuple[Item, str, str]]) -> tuple[int, int | None]:
        """Changes each old text that is still there to its new one. A draft stays a draft, since nobody has read it.

        It returns how many it has changed, and the number that undoes them all.
        """
        changes, kinds = [], {}
        with self.lock:
            for item, old, text in (x for x in texts if x[0].id in self.items):
                new = Caption(text, False) if text else None
                if item.text == old and item.path not in kinds:
                    if new and (mark := item.draft_mark):
                        new = Caption(text, True, mark.moved_to(text, item.path), item.confidence)
                    changes.append(Change(item.path, item.caption, new))
                    # A caption from elsewhere has still not been read.
                    is_unread = new is not None and item.status == "yours"
                    kinds[item.path] = "changed_draft" if new and new.is_draft else "found" if is_unread else "edited"
                elif old in item.others:
                    changes.append(Change(item.path, Caption(old, False), new, is_later=True))
            return self._change(changes, kinds)

    def _undo(self, changes: list[Change], kinds: dict[Path, str]) -> Undone:
        with self.lock:
            present = [change for change in changes if change.image in self._by_path]
            items = [self._by_path[change.image] for change in present]
            count, redo = self._change(present, kinds)
            return Undone(items, len(changes) - count, redo)

    def _change(self, changes: list[Change], kinds: dict[Path, str]) -> tuple[int, int | None]:
        """Makes the changes, and notes each in the journal. Returns their count, and the number that undoes them."""
        items = {change.image: self._by_path[change.image] for change in changes}
        # An undo must bring back what the file holds now, which another program may just have changed.
        self._needs_rescan |= self.store.sync()
        for item in items.values():
            self._read(item)
        before = {path: dataclasses.replace(item) for path, item in items.items()}
        made = self.store.change(changes)
        events, reverse, earlier_kinds = [], [], {}
        for change in made:
            old, new = before[change.image], change.new
            if change.is_later:
                events.append(
                    Event(kind="edited_later", name=old.name, text=_shown_text(new), replaced=_shown_text(change.old))
                )
                reverse.append(dataclasses.replace(change, old=new, new=change.old))
                continue
            details = {"kind": kinds[change.image], "confidence": new.confidence if new and new.is_draft else None}
            events.append(
                Event.model_validate({"name": old.name, "text": _shown_text(new), "replaced": old.text} | details)
            )
            earlier = old.caption and dataclasses.replace(old.caption, confidence=old.confidence)
            reverse.append(Change(change.image, new, earlier))
            earlier_kinds[change.image] = _kind_of(old)
        self.journal.add(events)
        for item in (item for item in items.values() if item.id in self.items):
            self._read(item)
        return len(made), self.history.add(lambda: self._undo(reverse, earlier_kinds)) if made else None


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
