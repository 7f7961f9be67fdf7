"""A folder's captions as a table to download, or as XMP beside or inside the photographs."""

import csv
import io
import itertools
import json
import threading
from collections.abc import Iterator, Sequence

from hierattn.app.folders import drafts
from hierattn.app.folders.stores.base import Caption, CaptionStore, Change, first_of
from hierattn.app.folders.stores.csv_sheet import BYTE_ORDER_MARK
from hierattn.app.review.collection import Collection, Item
from hierattn.app.review.stores import BY_FLAG
from hierattn.data.text.cleaning import one_line, to_cell
from hierattn.system.errors import UserError

MOST_PROBLEMS_SHOWN = 100


def _chosen(collection: Collection, with_drafts: bool) -> list[Item]:
    items = sorted(collection.everything(), key=lambda item: item.name)
    return [item for item in items if item.text and (with_drafts or item.status != "draft")]


def _rows(collection: Collection, with_drafts: bool) -> Iterator[dict[str, str]]:
    """A draft keeps its mark, so that training never takes it for a person's caption."""
    for item in _chosen(collection, with_drafts):
        mark = item.draft_mark
        written = str(mark.moved_to(item.text, item.path)) if mark else ""
        for text in (item.text, *item.others):
            yield {"image": item.name, "caption": text, drafts.COLUMN: written}


def table_text(collection: Collection, kind: str, with_drafts: bool) -> str:
    rows = _rows(collection, with_drafts)
    if kind == "jsonl":
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    stream = io.StringIO(newline="")
    csv.writer(stream).writerows([["image", "caption", drafts.COLUMN], *(map(to_cell, row.values()) for row in rows)])
    return BYTE_ORDER_MARK + stream.getvalue()


class XmpExporter:
    """It works in a thread, since each photograph is read and compared before it is written."""

    def __init__(self, collection: Collection) -> None:
        self.collection, self.text, self._running = collection, "", threading.Lock()
        self.problems: list[str] = []
        self._stores: dict[str, CaptionStore] = {}  # Those that it has exported to.
        self._writing = threading.Lock()

    def start(self, kind: str, with_drafts: bool) -> None:
        store = self._stores[kind] = BY_FLAG[kind](roots=[self.collection.folder])
        if not self._running.acquire(blocking=False):
            raise UserError("an export is running already")
        self.text, self.problems = "Starting.", []
        threading.Thread(target=self._export, args=(store, with_drafts), daemon=True).start()

    def follow_undo(self, items: Sequence[Item]) -> None:
        """A draft that was accepted and exported becomes a draft again there too."""
        for store, item in itertools.product(list(self._stores.values()), items):
            current = first_of(store.captions(item.path))
            if item.status == "draft" and current and one_line(current.text) == one_line(item.text):
                self._try_to_write(store, item)

    def _try_to_write(self, store: CaptionStore, item: Item) -> bool:
        try:
            with self._writing:
                self._write(store, item)
        except (UserError, OSError) as error:
            self.problems = [*self.problems, str(error)][:MOST_PROBLEMS_SHOWN]
            return False
        return True

    def _export(self, store: CaptionStore, with_drafts: bool) -> None:
        try:
            items, failed = _chosen(self.collection, with_drafts), 0
            for number, item in enumerate(items, 1):
                self.text = f"Writing {number:,} of {len(items):,}."
                failed += not self._try_to_write(store, item)
            # What was exported earlier, and has been deleted or undone since, follows too.
            for item in self.collection.everything():
                is_withdrawn = not item.text or (item.status == "draft" and not with_drafts)
                if is_withdrawn and self._has_earlier_text(store, item):
                    self._try_to_write(store, item)
            self.text = f"{len(items) - failed:,} of {len(items):,} captions are now in {store.name}."
        finally:
            self._running.release()

    def _has_earlier_text(self, store: CaptionStore, item: Item) -> bool:
        """True if the store has a person's description that review has held too, so that the person has seen it."""
        earlier = self.collection.journal.texts.get(item.name, ())
        current = first_of(store.captions(item.path)) if earlier else None
        return bool(current and not current.is_draft and one_line(current.text) in map(one_line, earlier))

    def _write(self, store: CaptionStore, item: Item) -> None:
        if not all(map(self.collection.is_inside, store.files_of(item.path))):
            raise UserError(f"{item.name}: it or its XMP file is a link that leads out of the folder")
        current, mark = first_of(store.captions(item.path)), item.caption.mark if item.caption else None
        new = Caption(item.text, False) if item.text else None
        if item.status == "draft" and mark:
            new = Caption(item.text, True, mark.moved_to(item.text, item.path))
        is_same = current is not None and one_line(current.text) == one_line(item.text)
        if current and is_same and current.is_draft and item.status == "draft":
            return
        if current and not current.is_draft and not self._has_earlier_text(store, item):
            if item.status == "draft":
                return
            if not is_same:
                raise UserError(f"{item.name} keeps the description that it has: {current.text}")
        if not store.change([Change(item.path, current, new)]):
            raise UserError(f"{item.name} keeps a description that was not seen here")
