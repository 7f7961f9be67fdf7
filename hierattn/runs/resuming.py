"""Rejoining a run with the command that began it, and refusing any other."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from hierattn.config.convert import differences
from hierattn.config.loading import Request
from hierattn.config.precision import settled
from hierattn.config.preprocessing import with_versions
from hierattn.config.schema import RELEASE, Config
from hierattn.errors import UserError
from hierattn.runs.directory import RunDirectory
from hierattn.runs.run import Run, is_run, stored_settings

T = TypeVar("T")
#: Settings that may change when a run is resumed. The data's paths may move; its content may not.
FREE = ("runtime.", "evaluation.test", "evaluation.meteor", "evaluation.default_phase", "data.root", "data.records",
        "data.captions", "data.*_column", "data.splits",
        "data.*_encoder.weights", "data.*_encoder.features", "*code.digest")  # fmt: skip


def as_it_began(load: Callable[[int | None], T], release: int, matches: Callable[[T], bool]) -> T:
    """A command's settings: from the shipped files of the run's own release, if those give the run's."""
    if release < RELEASE:
        with contextlib.suppress(UserError):
            if matches(released := load(release)):
                return released
    return load(None)


def config_for(request: Request, folder: Path | None = None, reuse: Sequence[Path] = ()) -> Config:
    """The settings that `request` gives to the run in `folder`, which may not exist yet."""
    run = Run.read(folder) if folder and is_run(folder) else None
    earlier = [run] if run else list(map(Run.read, reuse))

    def load(release: int | None) -> Config:
        config = request.config(release, stored_settings)
        before = earlier[0].config.data if earlier else None
        return dataclasses.replace(config, data=with_versions(settled(config.data, before), before))

    return as_it_began(load, run.release, lambda new: not differences(run.config, new, FREE)) if run else load(None)


def refuse_changes(folder: Path, old: Any, new: Any, free: tuple[str, ...]) -> None:
    if changes := differences(old, new, free):
        raise UserError(f"{folder} holds a run with other settings ({'; '.join(changes)}); choose another --out")


def existing_run(folder: Path, config: Config, fingerprint: str | None = None) -> Run | None:
    """The run to carry on with, if `folder` has one. Any other run is refused."""
    if not is_run(folder):
        RunDirectory(folder).refuse_foreign()
        return None
    run = Run.read(folder)
    refuse_changes(folder, run.config, config, FREE)
    if list(run.config.phases) != list(config.phases):
        raise UserError(f"{folder} holds a run with its phases in another order; choose another --out")
    if fingerprint not in (None, run.fingerprint):
        raise UserError(
            f"the images, captions or encoder weights have changed since the run in {folder} began; choose another "
            f"--out, and add --start-from {folder} to keep what it has learnt"
        )
    return dataclasses.replace(run, config=config)
