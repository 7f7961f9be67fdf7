"""One thread that captions whichever pictures are waiting, as a batch."""

import io
import queue
import threading
from concurrent.futures import Future
from typing import Any

from hierattn.inference.captioner import Captioner, Description

MOST_AT_ONCE = 16


class Batcher:
    def __init__(self, captioner: Captioner, **decoding: Any) -> None:
        self.captioner, self.decoding = captioner, decoding
        self.waiting: queue.SimpleQueue[tuple[io.BytesIO, Future[Description]]] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, picture: io.BytesIO) -> Future[Description]:
        self.waiting.put((picture, future := Future[Description]()))
        return future

    def _work(self) -> None:
        while True:
            batch = [self.waiting.get()]
            while len(batch) < MOST_AT_ONCE and not self.waiting.empty():
                batch.append(self.waiting.get())
            self._caption([(picture, future) for picture, future in batch if future.set_running_or_notify_cancel()])
            del batch  # Otherwise the batch's pictures would stay in memory until the next request.

    def _caption(self, batch: list[tuple[io.BytesIO, Future[Description]]]) -> None:
        try:
            results = self.captioner._stream([picture for picture, _ in batch], **self.decoding)
            for (_, future), result in zip(batch, results, strict=True):
                if isinstance(result, Description):
                    future.set_result(result)
                else:
                    future.set_exception(result)
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
                return
            for item in batch:  # Each picture is tried again alone, so that only the one that caused the error fails.
                if not item[1].done():
                    self._caption([item])
