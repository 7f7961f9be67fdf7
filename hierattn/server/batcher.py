"""One thread that captions whichever pictures are waiting, as a batch."""

import io
import queue
import threading
from concurrent.futures import Future
from typing import Any, NamedTuple

from hierattn.inference.captioner import Captioner
from hierattn.inference.description import Description

MOST_AT_ONCE = 16


class Waiting(NamedTuple):
    picture: io.BytesIO
    choices: dict[str, Any]
    future: Future[Description]


class Batcher:
    def __init__(self, captioner: Captioner, **decoding: Any) -> None:
        self.captioner, self.decoding = captioner, decoding
        self.waiting: queue.SimpleQueue[Waiting] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, picture: io.BytesIO, **choices: Any) -> Future[Description]:
        """`choices` take the place of the server's own, for this picture."""
        self.waiting.put(Waiting(picture, self.decoding | choices, future := Future[Description]()))
        return future

    def _work(self) -> None:
        while True:
            self._caption_waiting()  # Its pictures leave memory as it returns, and not at the next request.

    def _caption_waiting(self) -> None:
        batch = [self.waiting.get()]
        while len(batch) < MOST_AT_ONCE and not self.waiting.empty():
            batch.append(self.waiting.get())
        alike: dict[Any, list[Waiting]] = {}
        for item in batch:
            if item.future.set_running_or_notify_cancel():
                alike.setdefault(frozenset(item.choices.items()), []).append(item)
        for group in alike.values():
            self._caption(group)

    def _caption(self, batch: list[Waiting]) -> None:
        try:
            results = self.captioner._stream([item.picture for item in batch], **batch[0].choices)
            for item, result in zip(batch, results, strict=True):
                if isinstance(result, Description):
                    item.future.set_result(result)
                else:
                    item.future.set_exception(result)
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
                return
            for item in batch:  # Each picture is tried again alone, so that only the one that caused the error fails.
                if not item.future.done():
                    self._caption([item])
