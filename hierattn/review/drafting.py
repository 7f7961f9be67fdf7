"""The thread that has the model draft the folder, and that answers a person's requests ahead of that."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from hierattn import files
from hierattn.captions.store import Draft
from hierattn.captions.xmp_store import XmpDescriptions
from hierattn.errors import UserError
from hierattn.review.collection import Collection, Item
from hierattn.review.model_process import ModelChoice, ModelProcess
from hierattn.text.cleaning import MAX_CAPTION_CHARACTERS

#: Photographs are drafted in groups of about this many seconds, which is how long a person's request may wait.
GROUP_SECONDS, LARGEST_GROUP = 8.0, 16
IDLE_SECONDS = 1.0
Request = tuple[Item, dict[str, Any], Future[dict[str, Any]]]


class Drafter:
    def __init__(self, collection: Collection, choice: ModelChoice, start: Callable[..., Any] = ModelProcess) -> None:
        self.collection, self.choice, self._start = collection, choice, start
        self.is_paused = False  # Learning needs the processor.
        self.open_image: str | None = None  # It is drafted first.
        self.failure: str | None = None
        self._model: Any = None
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._outdated: set[str] = set()
        self._has_looked = False  # For outdated drafts, which takes reading every photograph.
        self._descriptions = XmpDescriptions()
        self._seconds_each, self._is_closed = GROUP_SECONDS, False
        self.waiting = 0
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def ask(self, item: Item, **decoding: Any) -> Future[dict[str, Any]]:
        self._requests.put((item, decoding, future := Future[dict[str, Any]]()))
        return future

    def status(self) -> str:
        if not self.collection.is_read.is_set():
            return "The folder is still being read."
        if self.failure or not self.waiting:
            return ""
        if self.is_paused:
            return "Drafting waits while the model learns."
        return f"{self.choice.name} is drafting {self.waiting:,} more."

    def close(self) -> None:
        self._is_closed = True
        self._requests.put(None)
        if self._model:
            self._model.close()
        self._thread.join(10)

    def _running_model(self) -> ModelProcess:
        if self._model and (self._model.choice != self.choice or not self._model.is_alive):
            self._model.close()
            self._model = None
        self._model = self._model or self._start(self.choice)
        return self._model

    def _needs_draft(self, item: Item) -> bool:
        if item.is_touched or item.problem or item.status not in ("none", "draft"):
            return False
        if not (item.caption and item.caption.mark):
            return True
        has_learnt = self.choice.name == self.collection.journal.adopted
        return item.id in self._outdated or (has_learnt and item.caption.mark.model != self.choice.name)

    def _find_outdated(self) -> None:
        """Notes the drafts of pictures that have been replaced since."""
        marks = {
            x.path: (x.id, x.caption.mark) for x in self.collection.snapshot() if x.caption and x.status == "draft"
        }
        contents = files.content_digests(list(marks))
        self._outdated = {
            key for path, (key, mark) in marks.items() if mark and contents.get(path, mark.image) != mark.image
        }

    def _work(self) -> None:
        self.waiting = sum(map(self._needs_draft, self.collection.everything()))
        while not self._is_closed:
            with contextlib.suppress(queue.Empty):
                is_idle = not self.waiting or self.is_paused or bool(self.failure)
                if request := self._requests.get(is_idle, IDLE_SECONDS):
                    self._answer(*request)
                continue
            try:
                self._draft_next_group()
            except (UserError, OSError) as error:
                self.failure = f"Drafting has stopped: {error}. You can still write captions."

    def _draft_next_group(self) -> None:
        self.collection.sync()
        wanted = list(filter(self._needs_draft, self.collection.snapshot()))
        self.waiting = len(wanted)
        if not wanted and not self._has_looked:
            self._has_looked = True
            self._find_outdated()
        if wanted and not self.is_paused and not self.failure:
            wanted.sort(key=lambda item: (item.id != self.open_image, item.status == "draft"))
            self._draft(wanted[: max(1, min(LARGEST_GROUP, int(GROUP_SECONDS / self._seconds_each)))])

    def _answer(self, item: Item, decoding: dict[str, Any], future: Future[dict[str, Any]]) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            (result,) = self._running_model().describe([item.path], **decoding)
        except UserError as error:
            result = error
        if isinstance(result, UserError):
            future.set_exception(result)
        else:
            self.failure = None  # The model works again.
            future.set_result(result)

    def _has_taken_description(self, item: Item) -> bool:
        """A description that a person gave the photograph in a photo manager becomes its caption."""
        if not all(map(self.collection.is_inside, self._descriptions.files_of(item.path))):
            item.problem = f"{item.name}: it or its XMP file is a link that leads out of the folder"
            return True
        found = [caption.text for caption in self._descriptions.captions(item.path) if not caption.is_draft]
        if found:
            self.collection.save(item.id, "", found[0][:MAX_CAPTION_CHARACTERS], "found")
        return bool(found)

    def _draft(self, items: list[Item]) -> None:
        if not (items := list(itertools.filterfalse(self._has_taken_description, items))):
            return
        contents = {}
        for item in items:
            with contextlib.suppress(OSError):  # The model will name the fault.
                contents[item.id] = files.file_digest(item.path)
        model, began = self._running_model(), time.monotonic()
        results = model.describe([item.path for item in items])
        self._seconds_each = max(time.monotonic() - began, 1e-3) / len(items)
        for item, result in zip(items, results, strict=True):
            self._outdated.discard(item.id)
            try:
                if isinstance(result, UserError):
                    raise result
                if not result["caption"]:
                    raise UserError(f"{item.name}: the model wrote nothing")
                captions = {result["caption"]: result["confidence"]}
                self.collection.put_draft(item, Draft(model.choice.name, contents.get(item.id, "unknown"), captions))
            except UserError as error:
                item.problem = str(error).replace(str(item.path), item.name)
                self.collection.version += 1
