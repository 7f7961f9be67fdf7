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

from hierattn.app.checking.verdict import Doubt
from hierattn.system.errors import UserError

#: Version 2 added kinds of event, and `doubts`. A line of version 1 is read as it is.
FORMAT_VERSION = 2


class Event(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal[
        "draft",
        "changed_draft",  # Replace-in-all has changed it.
        "accepted",
        "edited",
        "edited_later",  # It is one of the image's further captions.
        "found",  # It was written elsewhere.
        "skipped",
        "unskipped",
        "checked",
        "shown",  # The page showed this description, which the photograph has of its own.
        "adopted",  # `text` is the model that the learning began from. With no name, that model drafts again.
        "declined",
    ]
    name: str  # The image's path in the folder, or the folder of a learnt model.
    text: str = ""
    replaced: str = ""
    confidence: float | None = None
    doubts: list[Doubt] = []


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.latest: dict[str, Event] = {}  # For each image, the last event that gave it a text.
        self.skipped: set[str] = set()
        self.texts: dict[str, set[str]] = {}  # Every text that each image has had here.
        self.checks: dict[str, Event] = {}
        self.adopted: Event | None = None
        self.decided: set[str] = set()  # The learnt models that the person has adopted or declined.
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with contextlib.suppress(ValueError, TypeError, KeyError):  # A crash can cut a line short.
                content = json.loads(line)
                if content["format_version"] > FORMAT_VERSION:
                    raise UserError(f"{path} has format {content['format_version']}; upgrade hierattn")
                self._apply(Event(**content))

    def _apply(self, event: Event) -> None:
        if event.kind in ("adopted", "declined"):
            self.decided.add(event.name)
            self.adopted = event if event.kind == "adopted" else self.adopted
        elif event.kind == "skipped":
            self.skipped.add(event.name)
        elif event.kind == "unskipped":
            self.skipped.discard(event.name)
        elif event.kind == "checked":
            self.checks[event.name] = event
        elif event.kind in ("shown", "edited_later"):
            self.texts.setdefault(event.name, set()).add(event.text)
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
