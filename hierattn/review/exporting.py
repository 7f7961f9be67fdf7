"""A folder's captions as a table to download, or as XMP beside or inside the photographs."""

import csv
import io
import json
import threading
from collections.abc import Iterator

from hierattn import files
from hierattn.captions import drafts
from hierattn.captions.csv_sheet import BYTE_ORDER_MARK
from hierattn.captions.store import Caption, CaptionStore, Change, Draft, first_of
from hierattn.errors import UserError
from hierattn.review.collection import Collection, Item
from hierattn.review.stores import BY_FLAG
from hierattn.text.cleaning import one_line, to_cell

MOST_PROBLEMS_SHOWN = 100


def _chosen(collection: Collection, with_drafts: bool) -> list[Item]:
    items = sorted(collection.everything(), key=lambda item: item.name)
    return [item for item in items if item.text and (with_drafts or item.status != "draft")]


def _rows(collection: Collection, with_drafts: bool) -> Iterator[dict[str, str]]:
    """A draft keeps its mark, so that training never takes it for a person's caption."""
    for item in _chosen(collection, with_drafts):
        mark = item.caption.mark if item.caption and item.caption.is_draft else None
        written = str(drafts.Mark.of(mark.model, mark.image, item.text)) if mark else ""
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
    """It works in a thread, since ExifTool takes a few tenths of a second for each photograph."""

    def __init__(self, collection: Collection) -> None:
        self.collection, self.text, self._running = collection, "", threading.Lock()
        self.problems: list[str] = []

    def start(self, kind: str, with_drafts: bool) -> None:
        store = BY_FLAG[kind]()
        if not self._running.acquire(blocking=False):
            raise UserError("an export is running already")
        self.text, self.problems = "Starting.", []
        threading.Thread(target=self._export, args=(store, with_drafts), daemon=True).start()

    def _export(self, store: CaptionStore, with_drafts: bool) -> None:
        try:
            items, failed = _chosen(self.collection, with_drafts), 0
            for number, item in enumerate(items, 1):
                self.text = f"Writing {number:,} of {len(items):,}."
                try:
                    self._write(store, item)
                except (UserError, OSError) as error:
                    failed += 1
                    self.problems = [*self.problems, str(error)][:MOST_PROBLEMS_SHOWN]
            self.text = f"{len(items) - failed:,} of {len(items):,} captions are now in {store.name}."
        finally:
            self._running.release()

    def _write(self, store: CaptionStore, item: Item) -> None:
        if not all(map(self.collection.is_inside, store.files_of(item.path))):
            raise UserError(f"{item.name}: it or its XMP file is a link that leads out of the folder")
        current = first_of(store.captions(item.path))
        if item.caption and item.caption.is_draft and item.caption.mark:
            if not current or (current.is_draft and current.text != item.text):
                draft = Draft(item.caption.mark.model, files.file_digest(item.path), {item.text: 0.0})
                store.put(item.path, draft)
            return
        # A description is replaced only if review has held it too, so that the person has seen it.
        known = {item.text, *self.collection.journal.texts.get(item.name, ())}
        is_known = not current or current.is_draft or one_line(current.text) in map(one_line, known)
        if not (is_known and store.change([Change(item.path, current, Caption(item.text, False))])):
            raise UserError(f"{item.name} keeps the description that it has: {current.text if current else ''}")
