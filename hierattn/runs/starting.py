"""A new run, and what it may take over from others: weights to start from, or whole phases."""

from collections.abc import Sequence
from pathlib import Path

import keras

from hierattn.config.checks import check_branches
from hierattn.config.schema import Config
from hierattn.config.trees import changed_values, differences
from hierattn.data.datasets.split_names import SPLITS
from hierattn.data.encoders.identity import describe_encoders, same_encoders
from hierattn.data.records.folder import Records
from hierattn.models import weights
from hierattn.runs.arrays import Arrays
from hierattn.runs.family import family_of
from hierattn.runs.inheritance import ADJUSTABLE
from hierattn.runs.reuse import deciding_settings
from hierattn.runs.run import Run
from hierattn.runs.source import CaptionerSource
from hierattn.system.console import listing, say
from hierattn.system.errors import UserError


def has_same_discriminator(source: Run, config: Config) -> bool:
    theirs, ours = source.config.discriminator, config.discriminator
    is_alike = all(getattr(theirs, key, None) == getattr(ours, key, None) for key in ("kind", "units", "center"))
    return bool(source.has_weights("discriminator")) and is_alike


def new_run(folder: Path, config: Config, records: Records) -> Run:
    """Checks that the settings, the records and any run to start from fit together. It writes nothing."""
    records.require(*SPLITS)
    check_branches(config, records.shapes)
    branches = config.branches
    source = Run.read(Path(config.start_from)) if config.start_from else None
    if source:
        check_encoders(source, records)
        if changes := differences(source.config.model, config.model, (*ADJUSTABLE, "prompt", "code.digest")):
            raise UserError(
                f"{source.folder} has another captioner, so this run cannot start from it "
                f"({'; '.join(changes.values())})"
            )
        if (source.config.text.unknown, source.config.text.cleaning) != (config.text.unknown, config.text.cleaning):
            raise UserError(f"text.unknown and text.cleaning must stay as they are in {source.folder}")
        source.weights("captioner")  # Damaged weights are named before anything is written.
    captions = [caption for captions in records.captions["train"].values() for caption in captions]
    vocabulary = family_of(config.model.kind).build_vocabulary(captions, config, source.vocabulary if source else None)
    encoders = {branch: records.encoders[branch] for branch in config.model.branches}
    widths = {branch: records.shapes[branch][1] for branch in branches}
    return Run(folder, config, vocabulary, encoders, widths, str(records.folder), records.fingerprint)


def check_encoders(run: CaptionerSource, records: Records) -> None:
    for branch, identity in run.encoders.items():
        # A checkpoint of the authors' code does not say what made its features, only how wide they are.
        theirs = {name: x for name, x in records.encoders.items() if name == branch}
        same = identity == {"kind": "imported"} or same_encoders({branch: identity}, theirs)
        if not same or branch not in records.shapes or records.shapes[branch][1] != run.widths[branch]:
            raise UserError(
                f"the records in {records.folder} come from another encoder ({describe_encoders(records.encoders)}) "
                f"than {run.folder} was trained on ({describe_encoders(run.encoders)})"
            )


def load_with_larger_vocabulary(model: keras.Model, arrays: Arrays) -> None:
    """Loads weights made for a shorter vocabulary. New words keep their first values."""
    merged = weights.arrays(model)
    for name, value in merged.items():
        if (
            name not in arrays
            or arrays[name].ndim != value.ndim
            or any(map(int.__gt__, arrays[name].shape, value.shape))
        ):
            raise UserError(f"the weights to start from do not fit this model, starting with {name}")
        value[tuple(map(slice, arrays[name].shape))] = arrays[name]
    weights.assign(model, merged)


def _obstacles(other: Run, run: Run, phase: str) -> list[str]:
    """Why the other run's phase is not the one that this run would train."""
    if phase not in other.config.phases or not other.is_done(phase):
        return [f"it has not finished a phase named {phase}"]
    # Some settings may change when a run is resumed, so those that the phase was trained with come first.
    trained_with = other.result(phase).get("settings", {})
    theirs = {key: trained_with.get(key, value) for key, value in deciding_settings(other.config, phase).items()}
    ours = deciding_settings(run.config, phase)
    # Copying is weighed as the phase ends.
    theirs["neighbours"], ours["neighbours"] = other.config.neighbours, run.config.neighbours
    found = [] if other.fingerprint == run.fingerprint else ["its images, captions or encoders differ"]
    for key, change in changed_values(theirs, ours).items():
        if key.endswith("code.digest") and key in theirs and key in ours:
            found.append(f"the code of {key.removesuffix('code.digest').rstrip('._')} has been edited")
        else:
            found.append(change)
    return found


def reuse_phases(run: Run, others: Sequence[Run]) -> None:
    """Takes over finished phases from other runs, where training them again would give the same result."""
    for name in run.config.phases:
        if not others or run.is_done(name):
            continue
        nearest = min(others, key=lambda other: (not other.is_done(name), len(_obstacles(other, run, name))))
        if not (obstacles := _obstacles(nearest, run, name)):
            say(f"Reusing {name} from {nearest.folder}.")
            run.copy_phase(name, nearest)
        elif name == next(iter(run.config.phases)):
            say(f"Nothing to reuse from {nearest.folder}: {listing(obstacles)}.")
