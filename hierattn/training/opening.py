"""Starting a run directory or rejoining one, without harming what is there."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from hierattn import files
from hierattn.config.checks import check_branches, needed_branches
from hierattn.config.convert import differences
from hierattn.config.schema import Config
from hierattn.console import say
from hierattn.data.records import Records
from hierattn.data.vocabulary import Vocabulary
from hierattn.errors import UserError
from hierattn.models.network import Network
from hierattn.run import DESCRIPTION, Arrays, Run, lineage
from hierattn.vision.extractor import describe

#: Settings that leave the weights' course alone. The data's paths may move; its content may not.
FREE = ("runtime.", "evaluation.test", "evaluation.meteor", "data.root", "data.records", "data.captions",
        "data.global_encoder.weights", "data.local_encoder.weights", "data.global_encoder.features",
        "data.local_encoder.features")  # fmt: skip
OURS = ("vocabulary.json", "metrics.json", "phases", "saved_model", "tensorboard")


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    lock = files.lock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"another process is writing to {folder}; wait for it, or choose another --out") from None
    try:
        files.remove_partial(folder)
        yield
    finally:
        lock.release()


def refuse_changes(folder: Path, old: Any, new: Any, free: tuple[str, ...]) -> None:
    if changes := differences(old, new, free):
        raise UserError(f"{folder} holds a run with other settings ({'; '.join(changes)}); choose another --out")


def refuse_foreign(folder: Path) -> None:
    """A folder that is not a run is used only if nothing in it would be overwritten."""
    if folder.is_file():
        raise UserError(f"{folder} is a file; --out must be a folder")
    # A run that was killed between its first two files has a vocabulary and a lock.
    names = [name for name in OURS if name != "vocabulary.json" or not (folder / ".lock").exists()]
    if found := [name for name in names if (folder / name).exists()]:
        raise UserError(f"{folder} is not a run, but has its own {found[0]}; choose another --out")


def existing_run(folder: Path, config: Config, fingerprint: str | None = None) -> Run | None:
    """The run to carry on with, if `folder` has one. Any other run is refused."""
    if not (folder / DESCRIPTION).exists():
        refuse_foreign(folder)
        return None
    run = Run.open(folder)
    refuse_changes(folder, run.config, config, FREE)
    if list(run.config.phases) != list(config.phases):
        raise UserError(f"{folder} holds a run with its phases in another order; choose another --out")
    if fingerprint not in (None, run.fingerprint):
        raise UserError(
            f"the images, captions or encoder weights have changed since the run in {folder} began; choose another "
            f"--out, and add --start-from {folder} to keep what it has learnt"
        )
    return dataclasses.replace(run, config=config)


def new_run(folder: Path, config: Config, records: Records) -> Run:
    """Not yet saved."""
    check_branches(config, records.shapes)
    branches = needed_branches(config)
    source = Run.open(config.start_from) if config.start_from else None
    if source:
        check_encoders(source, records)
        if changes := differences(source.config.model, config.model, ("dropout", "attention_penalty", "objects")):
            raise UserError(
                f"{source.folder} has another captioner, so this run cannot start from it ({'; '.join(changes)})"
            )
        if (source.config.text.unknown, source.config.text.cleaning) != (config.text.unknown, config.text.cleaning):
            raise UserError(f"text.unknown and text.cleaning must stay as they are in {source.folder}")
        source.weights("captioner")
    captions = (caption for captions in records.captions["train"].values() for caption in captions)
    vocabulary = Vocabulary.build(captions, config.text, source.vocabulary if source else None)
    encoders = {branch: records.encoders[branch] for branch in config.model.branches}
    widths = {branch: records.shapes[branch][1] for branch in branches}
    return Run(folder, config, vocabulary, encoders, widths, str(records.folder), records.fingerprint)


def check_encoders(run: Run, records: Records) -> None:
    for branch, identity in run.encoders.items():
        # A checkpoint of the authors' code does not say what made its features, only how wide they are.
        same = identity in (records.encoders.get(branch), {"kind": "imported"})
        if not same or branch not in records.shapes or records.shapes[branch][1] != run.widths[branch]:
            raise UserError(
                f"the records in {records.folder} come from another encoder ({describe(records.encoders)}) than "
                f"{run.folder} was trained on ({describe(run.encoders)})"
            )


def grow_into(network: Network, arrays: Arrays) -> None:
    """Loads weights made for a shorter vocabulary. New words keep their first values."""
    merged = network.arrays()
    for name, value in merged.items():
        value[tuple(map(slice, arrays[name].shape))] = arrays[name]
    network.assign(merged)


def reuse_phases(run: Run, others: Sequence[Run]) -> None:
    """Takes over finished phases from other runs, where training them again would give the same result."""
    for name in run.config.phases:
        wanted = lineage(run.config, run.fingerprint, name)
        donors = [other for other in others if other.is_done(name) and other.result(name)["lineage"] == wanted]
        if donors and not run.is_done(name):
            say(f"Reusing {name} from {donors[0].folder}.")
            found = donors[0].phase_file(name, "result.json").parent.glob("[!.]*")
            for path in sorted(found, key=lambda path: path.name == "result.json"):  # That one marks it done.
                with files.replacing(run.phase_file(name, path.name)) as scratch:
                    shutil.copyfile(path, scratch)
        elif others and not donors and name == next(iter(run.config.phases)) and not run.is_done(name):
            say(f"Nothing to reuse: no run given has finished {name} with the same data, seed and settings.")
