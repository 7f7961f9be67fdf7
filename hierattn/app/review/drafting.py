"""The thread that has the models draft, compare and check the folder, and answers a person's requests ahead of that."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from hierattn.app.checking.sentences import looks_english
from hierattn.app.folders.descriptions.places import DescriptionReader
from hierattn.app.folders.stores.base import Draft
from hierattn.app.review.collection import Collection, Item
from hierattn.app.review.journal import Event
from hierattn.app.review.model_process import ROUND, ModelChoice, ModelProcess
from hierattn.app.review.similar import COPYING, SimilarPhotographs
from hierattn.data.images.identity import identify, picture_digest
from hierattn.data.text.cleaning import MAX_CAPTION_CHARACTERS
from hierattn.system.errors import UserError, explain

#: Photographs are drafted in groups of about this many seconds, which is how long a person's request may wait.
GROUP_SECONDS, LARGEST_GROUP = 8.0, 16
IDLE_SECONDS, CHECKED_TOGETHER = 1.0, 2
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
        self.similar = SimilarPhotographs()
        #: Why "Checking" or "Finding similar photographs" has stopped. Drafting goes on without them.
        self.stopped: dict[str, str] = {}
        self.waiting = self.unchecked = 0
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def ask(self, item: Item, **decoding: Any) -> Future[dict[str, Any]]:
        self._requests.put((item, decoding, future := Future[dict[str, Any]]()))
        return future

    def status(self) -> str:
        if not self.collection.is_read.is_set():
            return "The folder is still being read."
        if self.is_paused:
            return "Drafting waits while the model learns." if self.waiting else ""
        if self.waiting and not self.failure:
            return f"Drafting {self.waiting:,} more."
        return f"Checking {self.unchecked:,} more." if self.unchecked and "Checking" not in self.stopped else ""

    def try_out(self, choice: ModelChoice, items: list[Item]) -> list[str | None]:
        """What another model would draft. Any thread may call this."""
        with contextlib.closing(self._start(choice)) as model:
            return [None if isinstance(x, UserError) else x["caption"] for x in model.describe([x.path for x in items])]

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
        model = item.caption.mark.model
        if copy := self.similar.copy_for(item):
            return copy.text != item.text
        if model == COPYING:  # It stays until it is known that copying would no longer give it.
            return item.id in self.similar.vectors or item.id in self._outdated
        is_learnt = ROUND.fullmatch(self.choice.name) or ROUND.fullmatch(model)
        return item.id in self._outdated or bool(is_learnt and model != self.choice.name)

    def _needs_check(self, item: Item) -> bool:
        check = self.collection.journal.checks.get(item.name)
        return item.status == "yours" and not (check and check.text == item.text) and not item.problem

    def _find_outdated(self) -> None:
        """Notes the drafts of pictures that have been replaced since."""
        drafts = (x for x in self.collection.snapshot() if x.status == "draft" and identify(x.path))
        self._outdated = {x.id for x in drafts if x.caption and x.caption.mark and not x.caption.mark.shows(x.path)}

    def _work(self) -> None:
        self.waiting, is_idle = sum(map(self._needs_draft, self.collection.everything())), False
        while not self._is_closed:
            with contextlib.suppress(queue.Empty):
                if request := self._requests.get(is_idle, IDLE_SECONDS):
                    self._answer(*request)
                continue
            try:
                is_idle = not self._do_next_group()
            except Exception as error:  # Requests wait for this thread, so nothing may end it.
                self.failure, is_idle = f"Drafting has stopped: {explain(error)}. You can still write captions.", True

    def _do_next_group(self) -> bool:
        """Does a little of the most urgent work. Returns False if there is none."""
        self.collection.sync()
        items = self.collection.snapshot()
        self.similar.learn_from(items)
        wanted, unchecked = list(filter(self._needs_draft, items)), list(filter(self._needs_check, items))
        self.waiting, self.unchecked = len(wanted), len(unchecked)
        if self.is_paused:
            return False
        # A correction helps at once, so its photograph and the open one are compared before anything else.
        corrected = [item for item in items if item.status in ("accepted", "edited")]
        if corrected and self._find_vectors([*corrected, *(item for item in items if item.id == self.open_image)]):
            return True
        if wanted and not self.failure:
            wanted.sort(key=lambda item: (item.id != self.open_image, item.status == "draft"))
            group = wanted[: max(1, min(LARGEST_GROUP, int(GROUP_SECONDS / self._seconds_each)))]
            if not (self.similar.is_drafting and self._find_vectors(group)):
                self._draft(group)
            return True
        if not self._has_looked:
            self._has_looked = True
            self._find_outdated()
            return True
        unchecked.sort(key=lambda item: item.id != self.open_image)
        return self._check(unchecked[:CHECKED_TOGETHER]) or (bool(corrected) and self._find_vectors(items))

    @contextlib.contextmanager
    def _optional(self, work: str) -> Iterator[None]:
        try:
            yield
        except (UserError, OSError) as error:
            self.stopped[work] = f"{work} has stopped: {explain(error)}."

    def _find_vectors(self, items: list[Item]) -> bool:
        """Of a few of those that have none yet. Returns False if there was nothing to do."""
        lacking = [item for item in items if item.id not in self.similar.vectors][:LARGEST_GROUP]
        if not lacking or "Finding similar photographs" in self.stopped:
            return False
        with self._optional("Finding similar photographs"):
            for item, found in zip(lacking, self._running_model().vectors([x.path for x in lacking]), strict=True):
                self.similar.vectors[item.id] = None if isinstance(found, UserError) else found
        self.collection.version += 1
        return True

    def _check(self, items: list[Item]) -> bool:
        if not items or "Checking" in self.stopped:
            return False
        texts = {item.path: item.text for item in items}
        english = {path: [text] for path, text in texts.items() if looks_english(text)}
        with self._optional("Checking"):
            verdicts = dict(zip(english, self._running_model().check(english) if english else (), strict=True))
            for item in items:
                event = Event(kind="checked", name=item.name, text=texts[item.path])
                if isinstance(found := verdicts.get(item.path), list):
                    event.confidence, event.doubts = float(found[0].confidence), found[0].doubts
                self.collection.note(event, item)
        return True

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
        copies = {item.id: copy for item in items if (copy := self.similar.copy_for(item))}
        for item in (item for item in items if item.id in copies):
            self._put(item, Draft(COPYING, pictures[item.id], dict([copies[item.id]])))
        if not (items := [item for item in items if item.id not in copies]):
            return
        model, began = self._running_model(), time.monotonic()
        results = model.describe([item.path for item in items])
        self._seconds_each = max(time.monotonic() - began, 1e-3) / len(items)
        for item, result in zip(items, results, strict=True):
            if isinstance(result, UserError) or not result["caption"]:
                self._give_up(
                    item, str(result) if isinstance(result, UserError) else f"{item.name}: the model wrote nothing"
                )
            else:
                self._put(item, Draft(model.choice.name, pictures[item.id], {result["caption"]: result["confidence"]}))

    def _put(self, item: Item, draft: Draft) -> None:
        self._outdated.discard(item.id)
        try:
            if not self.collection.put_draft(item, draft):
                self._give_up(item, f"{item.name}: it holds a description already, which no draft may cover")
        except (UserError, PermissionError) as error:
            self._give_up(item, str(error))

    def _give_up(self, item: Item, reason: str) -> None:
        item.problem = reason.replace(str(item.path), item.name)
        self.collection.version += 1
