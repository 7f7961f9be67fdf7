"""The thread that has the model draft the folder, and that answers a person's requests ahead of that."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from hierattn.app.folders.descriptions.places import DescriptionReader
from hierattn.app.folders.stores.base import Draft
from hierattn.app.review.collection import Collection, Item
from hierattn.app.review.model_process import ModelChoice, ModelProcess
from hierattn.data.images.identity import identify, picture_digest
from hierattn.data.text.cleaning import MAX_CAPTION_CHARACTERS
from hierattn.system.errors import UserError, explain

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
        self._descriptions = DescriptionReader([collection.folder])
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
        drafts = (x for x in self.collection.snapshot() if x.status == "draft" and identify(x.path))
        self._outdated = {x.id for x in drafts if x.caption and x.caption.mark and not x.caption.mark.shows(x.path)}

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
            except Exception as error:  # Requests wait for this thread, so nothing may end it.
                self.failure = f"Drafting has stopped: {explain(error)}. You can still write captions."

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
        except Exception as error:
            result = UserError(explain(error))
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
        if found := self._descriptions.read(item.path).persons_captions():
            self.collection.save(item.id, "", found[0].text[:MAX_CAPTION_CHARACTERS], "found")
        return bool(found)

    def _draft(self, items: list[Item]) -> None:
        if not (items := list(itertools.filterfalse(self._has_taken_description, items))):
            return
        pictures = {item.id: picture_digest(item.path) for item in items}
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
                if not self.collection.put_draft(item, Draft(model.choice.name, pictures[item.id], captions)):
                    raise UserError(f"{item.name}: it holds a description already, which no draft may cover")
            except (UserError, PermissionError) as error:
                item.problem = str(error).replace(str(item.path), item.name)
                self.collection.version += 1
