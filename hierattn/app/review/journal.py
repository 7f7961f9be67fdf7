"""What was done in review, which the caption files cannot say. Lines are only ever added.

Each line keeps the text that was saved and the one that it replaced, so nothing that a person wrote is ever lost.
"""

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pydantic

from hierattn.system.errors import UserError

FORMAT_VERSION = 1


class Event(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    #: "changed_draft" is a draft that replace-in-all has changed, and "found" a caption that was written elsewhere.
    kind: Literal["draft", "changed_draft", "accepted", "edited", "found", "skipped", "adopted"]
    name: str  # The image's path in the folder, or the folder of the model that was adopted.
    text: str = ""
    replaced: str = ""
    confidence: float | None = None


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.latest: dict[str, Event] = {}  # For each image, the last event that gave it a text.
        self.skipped: set[str] = set()
        self.texts: dict[str, set[str]] = {}  # Every text that each image has had here.
        self.adopted: str | None = None
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with contextlib.suppress(ValueError, TypeError, KeyError):  # A crash can cut a line short.
                content = json.loads(line)
                if content["format_version"] > FORMAT_VERSION:
                    raise UserError(f"{path} has format {content['format_version']}; upgrade hierattn")
                self._apply(Event(**content))

    def _apply(self, event: Event) -> None:
        if event.kind == "adopted":
            self.adopted = event.name
        elif event.kind == "skipped":
            self.skipped.add(event.name)
        else:
            self.latest[event.name] = event
            if event.kind != "draft":
                self.skipped.discard(event.name)
                self.texts.setdefault(event.name, set()).update((event.text, event.replaced))

    def add(self, events: Sequence[Event]) -> None:
        if not events:
            return
        with self.path.open("a", encoding="ascii") as stream:
            for event in events:
                stream.write(
                    "\n" + json.dumps({"format_version": FORMAT_VERSION, **event.model_dump(exclude_defaults=True)})
                )
            stream.flush()
            os.fsync(stream.fileno())
        for event in events:
            self._apply(event)
