"""What every run directory has, a captioner's or a detector's, and the checks before one is written to."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.system import files
from hierattn.system.errors import UserError
from hierattn.system.provenance import provenance

VOCABULARY, SPLIT, PHASES, LOCK = "vocabulary.json", "split.json", "phases", ".lock"
PROVENANCE = "provenance.json"


@dataclass(frozen=True)
class RunDirectory:
    folder: Path

    @property
    def saved_model(self) -> Path:
        return self.folder / "saved_model"

    @property
    def tensorboard(self) -> Path:
        return self.folder / "tensorboard"

    @property
    def _metrics(self) -> Path:
        return self.folder / "metrics.json"

    def metrics(self) -> dict[str, Any] | None:
        """The run's test scores, or None until it has finished."""
        metrics = files.read_json(self._metrics) if self._metrics.exists() else None
        if not isinstance(metrics, dict | None):
            raise UserError(f"{self._metrics} is damaged; delete it and run the training command again")
        return metrics

    def save_metrics(self, metrics: dict[str, Any]) -> None:
        files.write_json(self._metrics, metrics)

    def provenance(self) -> list[dict[str, Any]]:
        """The software, hardware and command of each time that it was trained, where they differ."""
        path = self.folder / PROVENANCE
        return files.read_versioned(path, 1, starts=list)["starts"] if path.exists() else []

    def note_provenance(self) -> None:
        if (now := provenance()) not in (starts := self.provenance()):
            files.write_json(self.folder / PROVENANCE, {"format_version": 1, "starts": [*starts, now]})

    def save_split(self, split: StoredSplit) -> None:
        split.save(self.folder / SPLIT)

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        lock = files.lock(self.folder / LOCK)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"another process is writing to {self.folder}; wait for it, or choose another --out"
            ) from None
        try:
            files.remove_partial(self.folder)
            yield
        finally:
            lock.release()

    def refuse_foreign(self, *others: Path) -> None:
        """A folder that is not a run is used only if nothing in it would be overwritten."""
        files.refuse_undecodable(self.folder)
        if self.folder.is_file():
            raise UserError(f"{self.folder} is a file; --out must be a folder")
        ours = [
            self._metrics,
            self.folder / PHASES,
            self.saved_model,
            self.tensorboard,
            self.folder / PROVENANCE,
            *others,
        ]
        if not (self.folder / LOCK).exists():  # With a lock, these are from a run that was killed as it began.
            ours += [self.folder / VOCABULARY, self.folder / SPLIT]
        if found := [path.name for path in ours if path.exists()]:
            raise UserError(f"{self.folder} is not a run, but has its own {found[0]}; choose another --out")
