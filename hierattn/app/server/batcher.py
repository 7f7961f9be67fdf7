"""Threads that caption whichever pictures are waiting, as a batch."""

import io
import queue
import threading
from concurrent.futures import Future
from typing import Any, NamedTuple

from hierattn.app.captioning.captioner import Captioner
from hierattn.app.captioning.description import Description
from hierattn.app.engine.network import release_large_buffers
from hierattn.system.errors import Abandoned
from hierattn.system.runtime import give_back_memory

MOST_AT_ONCE = 16
#: A request for more captions than this, or for a wider beam, may take minutes.
MOST_QUICK_CAPTIONS = 8


class Waiting(NamedTuple):
    picture: io.BytesIO
    choices: dict[str, Any]
    future: Future[Description]
    abandoned: threading.Event


class Batcher:
    """Slow requests have a thread of their own, so that they hold up no quick one."""

    def __init__(self, captioner: Captioner, **decoding: Any) -> None:
        self.captioner, self.decoding = captioner, decoding
        self._quick, self._slow = queue.SimpleQueue[Waiting](), queue.SimpleQueue[Waiting]()
        for waiting in (self._quick, self._slow):
            threading.Thread(target=self._work, args=(waiting,), daemon=True).start()

    def submit(
        self, picture: io.BytesIO, abandoned: threading.Event | None = None, **choices: Any
    ) -> Future[Description]:
        """`choices` take the place of the server's own, for this picture. Setting `abandoned` stops the work on it."""
        item = Waiting(picture, self.decoding | choices, Future(), abandoned or threading.Event())
        is_slow = max(item.choices.get("num") or 1, item.choices.get("beam") or 1) > MOST_QUICK_CAPTIONS
        (self._slow if is_slow or item.choices.get("detail") else self._quick).put(item)
        return item.future

    def _work(self, waiting: "queue.SimpleQueue[Waiting]") -> None:
        while True:
            self._caption_waiting(waiting)  # Its pictures leave memory as it returns, and not at the next request.
            if waiting.empty():
                release_large_buffers()
                give_back_memory()

    def _caption_waiting(self, waiting: "queue.SimpleQueue[Waiting]") -> None:
        batch = [waiting.get()]
        while len(batch) < MOST_AT_ONCE and not waiting.empty():
            batch.append(waiting.get())
        alike: dict[Any, list[Waiting]] = {}
        for item in batch:
            if item.future.set_running_or_notify_cancel():
                alike.setdefault(frozenset(item.choices.items()), []).append(item)
        for group in alike.values():
            self._caption(group)

    def _caption(self, batch: list[Waiting]) -> None:
        def stop_if_abandoned() -> None:
            if any(item.abandoned.is_set() and not item.future.done() for item in batch):
                raise Abandoned

        try:
            stop_if_abandoned()
            pictures = [item.picture for item in batch]
            results = self.captioner.stream(pictures, before_step=stop_if_abandoned, **batch[0].choices)
            for item, result in zip(batch, results, strict=True):
                if isinstance(result, Description):
                    item.future.set_result(result)
                else:
                    item.future.set_exception(result)
            return
        except Exception as error:
            failure = error.with_traceback(None)  # The traceback would keep the search's memory.
        unfinished = [item for item in batch if not item.future.done()]
        if isinstance(failure, Abandoned):
            for item in filter(lambda item: item.abandoned.is_set(), unfinished):
                item.future.set_exception(failure)
            if wanted := [item for item in unfinished if not item.future.done()]:
                self._caption(wanted)
        elif len(batch) == 1:
            batch[0].future.set_exception(failure)
        else:
            for item in unfinished:  # Each is tried again alone, so that only the one that caused the error fails.
                self._caption([item])
