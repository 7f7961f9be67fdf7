"""The captioner, in a process of its own, so that neither its start nor its work holds up the page."""

import multiprocessing
import os
import signal
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from hierattn.system.errors import UserError, explain

#: The model and its training give way to the page, and still get their share beside other programs.
NICENESS = 5


@dataclass(frozen=True)
class ModelChoice:
    run: str
    phase: str | None = None
    prompt: str | None = None
    trust_code: bool = False

    @property
    def name(self) -> str:
        """What its drafts' marks call it."""
        return " ".join(Path(self.run).absolute().name.split())


class ModelProcess:
    """One thread at a time may use it."""

    def __init__(self, choice: ModelChoice) -> None:
        self.choice, context = choice, multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs, choice), daemon=True)
        self._process.start()
        theirs.close()

    def describe(self, paths: list[Path], **decoding: Any) -> list[dict[str, Any] | UserError]:
        """For each picture, what a page draws of its caption, or why it cannot be read."""
        try:
            self._connection.send((paths, decoding))
            answer = self._connection.recv()
        except (EOFError, OSError):
            raise UserError("the model's process has ended, perhaps for lack of memory") from None
        if isinstance(answer, UserError):
            raise answer
        return answer

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _work(connection: Connection, choice: ModelChoice) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the page's process too, which ends this one.
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    from hierattn.system.runtime import set_environment

    set_environment()
    from hierattn.app.captioning.captioner import Captioner
    from hierattn.app.server.page import attention_entry
    from hierattn.plots.views import grid_view

    captioner = None
    while True:
        try:
            paths, decoding = connection.recv()
        except EOFError:  # The page's process has ended.
            return
        answer: Any
        try:
            captioner = captioner or Captioner.load(
                choice.run, choice.phase, trust_code=choice.trust_code, prompt=choice.prompt
            )
            answer = [
                x if isinstance(x, UserError) else attention_entry(x, grid_view(captioner.source.encoders, x.image))
                for x in captioner.stream(paths, **decoding)
            ]
        except Exception as error:
            answer = UserError(explain(error))
        try:
            connection.send(answer)
        except BrokenPipeError:
            return
