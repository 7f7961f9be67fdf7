"""The models, in a process of their own, so that neither their start nor their work holds up the page."""

import functools
import multiprocessing
import os
import re
import signal
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.app.checking.verdict import Verdict
from hierattn.system.errors import UserError, explain
from hierattn.system.runtime import set_environment

#: The model and its training give way to the page, and still get their share beside other programs.
NICENESS = 5

#: The name of a model that was learnt in review.
ROUND = re.compile(r"round-\d+")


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
        return self._call("describe", paths, **decoding)

    def vectors(self, paths: list[Path]) -> list[np.ndarray | UserError]:
        """SigLIP's unit vector of each picture."""
        return self._call("vectors", paths)

    def check(self, captions: dict[Path, list[str]]) -> list[list[Verdict] | UserError]:
        return self._call("check", captions)

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        try:
            self._connection.send((method, arguments, keywords))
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


class Models:
    """Each is loaded when it is first needed."""

    def __init__(self, choice: ModelChoice) -> None:
        self.choice = choice

    @functools.cached_property
    def _captioner(self) -> Any:
        from hierattn.app.captioning.captioner import Captioner

        choice = self.choice
        return Captioner.load(choice.run, choice.phase, trust_code=choice.trust_code, prompt=choice.prompt)

    @functools.cached_property
    def _matcher(self) -> Any:
        from hierattn.data.encoders.matcher import Matcher

        return Matcher()

    @functools.cached_property
    def _checker(self) -> Any:
        from hierattn.app.checking.checker import Checker

        return Checker(self._matcher)

    def describe(self, paths: list[Path], **decoding: Any) -> list[dict[str, Any] | UserError]:
        from hierattn.app.server.page import attention_entry

        found = self._captioner.stream(paths, **decoding)
        return [x if isinstance(x, UserError) else attention_entry(x) for x in found]

    def vectors(self, paths: list[Path]) -> list[np.ndarray | UserError]:
        return list(self._matcher.stream_image_vectors(paths))

    def check(self, captions: dict[Path, list[str]]) -> list[list[Verdict] | UserError]:
        return list(self._checker.check(captions))


def _work(connection: Connection, choice: ModelChoice) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the page's process too, which ends this one.
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    set_environment()
    models = Models(choice)
    while True:
        try:
            method, arguments, keywords = connection.recv()
        except EOFError:  # The page's process has ended.
            return
        try:
            answer = getattr(models, method)(*arguments, **keywords)
        except Exception as error:
            answer = UserError(explain(error))
        try:
            connection.send(answer)
        except BrokenPipeError:
            return
