"""The models that have been learnt in a folder, and the person's choice among them."""

import dataclasses
import itertools
import os
import shutil
from pathlib import Path
from typing import Any

from hierattn.app.review.collection import Collection
from hierattn.app.review.drafting import Drafter
from hierattn.app.review.journal import Event
from hierattn.app.review.model_process import ROUND, ModelChoice
from hierattn.runs.directory import RunDirectory
from hierattn.system import files
from hierattn.system.errors import UserError

USUAL_MODEL = "smolvlm"
#: A round's losses and examples, of format version 1.
REPORT = "round.json"


def _spelled_out(model: str) -> str:
    """A run's folder is the same model from any working directory."""
    return os.path.realpath(path) if os.path.isdir(path := os.path.expanduser(model)) else model


def first_choices(collection: Collection, asked: ModelChoice) -> tuple[ModelChoice, ModelChoice]:
    """The model that the learning began from, and the one that drafts now. Without --model, `asked.run` is empty."""
    adopted, named = collection.journal.adopted, _spelled_out(asked.run) if asked.run else ""
    # The journal of version 1 does not say what the learning began from.
    earlier = (adopted and adopted.text) or USUAL_MODEL
    base = dataclasses.replace(asked, run=named or earlier)
    if adopted and base.run == earlier and ROUND.fullmatch(adopted.name):
        if (folder := collection.workspace / adopted.name).is_dir():
            return base, ModelChoice(str(folder), trust_code=asked.trust_code)
    return base, base


class Rounds:
    def __init__(self, collection: Collection, drafter: Drafter, base: ModelChoice) -> None:
        self.collection, self.drafter, self.base = collection, drafter, base
        self.running: str | None = None  # The round that is being learnt.

    def new_folder(self) -> Path:
        """The name of a round that was deleted is not used again, since drafts' marks may hold it."""
        folders = (self.collection.workspace / f"round-{number}" for number in itertools.count(1))
        return next(x for x in folders if not os.path.lexists(x) and x.name not in self.collection.journal.decided)

    def _folders(self) -> dict[str, Path]:
        found = (x for x in self.collection.workspace.glob("round-*") if ROUND.fullmatch(x.name) and not x.is_symlink())
        ordered = sorted(found, key=lambda path: -int(path.name.removeprefix("round-")))
        return {path.name: path for path in ordered if path.name != self.running}

    @property
    def undecided(self) -> str | None:
        decided = self.collection.journal.decided
        return next(
            (name for name, x in self._folders().items() if name not in decided and (x / REPORT).exists()), None
        )

    def as_json(self) -> dict[str, Any]:
        """The newest comes first."""
        rounds = []
        for name, folder in self._folders().items():
            report = files.read_versioned(folder / REPORT, 1) if (folder / REPORT).exists() else None
            size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            is_finished = RunDirectory(folder).metrics() is not None
            rounds.append({"name": name, "is_finished": is_finished, "megabytes": round(size / 1e6), "report": report})
        return {
            "base": self.base.name,
            "in_use": self.drafter.choice.name,
            "undecided": self.undecided,
            "rounds": rounds,
        }

    def _folder(self, name: str) -> Path:
        if not (folder := self._folders().get(name)):
            raise UserError(f"there is no learnt model {name!r:.60}")
        return folder

    def use(self, name: str) -> None:
        """With no name, the first model drafts again."""
        choice = ModelChoice(str(self._folder(name)), trust_code=self.base.trust_code) if name else self.base
        if name and RunDirectory(Path(choice.run)).metrics() is None:
            raise UserError(f"{name} was never finished")
        self._note(Event(kind="adopted", name=name, text=self.base.run))
        self.drafter.choice, self.drafter.failure = choice, None

    def decline(self, name: str) -> None:
        self._note(Event(kind="declined", name=self._folder(name).name))

    def delete(self, name: str) -> None:
        if name in (self.drafter.choice.name, self.base.name):
            raise UserError(f"{name} is in use")
        self.decline(name)
        shutil.rmtree(self._folder(name))

    def _note(self, event: Event) -> None:
        with self.collection.lock:
            self.collection.journal.add([event])
            self.collection.version += 1
