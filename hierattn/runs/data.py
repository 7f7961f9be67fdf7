"""A run's data: the records for a new run, the run's own again, and those that it is scored on. All keep its split."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path

from hierattn.config.schema import Config, Data
from hierattn.data.datasets.sources import Source, read_given, read_source
from hierattn.data.datasets.stored_split import NOTHING_STORED, StoredSplit
from hierattn.data.records.folder import Records
from hierattn.data.records.prepare import Plan, has_ready_records, plan, prepare
from hierattn.runs.run import Run
from hierattn.runs.source import CaptionerSource
from hierattn.system.console import listing, say
from hierattn.system.errors import UserError

SPLIT_SETTINGS = ("held_out", "split_seed", "splits", "restval")


def plan_new_run(config: Config, reuse: Sequence[Run] = ()) -> Plan:
    """The images of a run that it starts from, or whose phases it could reuse, stay in their splits."""
    data = config.data
    trained = Run.read(Path(config.start_from)).split if config.start_from else NOTHING_STORED
    if has_ready_records(data):
        planned = _plan_ready_records(data, trained)
    else:
        alike = (run for run in reuse if all(getattr(run.config.data, k) == getattr(data, k) for k in SPLIT_SETTINGS))
        kept = next((run.split.after(trained) for run in alike), trained)
        planned = plan(data, config.branches, read_source(data, kept), [run.fingerprint for run in reuse])
    return dataclasses.replace(planned, split=planned.split.after(trained))


def _plan_ready_records(data: Data, trained: StoredSplit) -> Plan:
    """Ready-made records cannot be split again, so they are refused if they hold out what was trained on."""
    planned = plan(data)
    known = trained.recognise(planned.split.images)
    held_out = (image.id for image in planned.split.images if image.split != "train")
    if leaks := [image for image in held_out if image in known and known[image].split == "train"]:
        raise UserError(
            f"the records in {planned.folder} hold out {len(leaks):,} images that the run was trained on "
            f"({listing(leaks)}); give the photographs with --root, so that they can keep their splits"
        )
    return planned


def _plan_again(run: Run) -> tuple[Plan, int]:
    """The run's own records from its files as they are now, and how many images have been added."""
    data = run.config.data
    if has_ready_records(data):
        return plan(data), 0
    given = read_given(data)
    own = given.as_stored(run.split)
    # They go into the cache, since a run from someone else must not choose where we write.
    planned = plan(dataclasses.replace(data, records=None), run.config.branches, own, [run.fingerprint])
    return planned, given.count - own.count


def check_data_is_unchanged(run: Run) -> None:
    """Tells a user who gives the same command again that the run will not learn what they have changed."""
    advice = f"choose another --out, and add --start-from {shlex.quote(str(run.folder))} to keep what it has learnt"
    try:
        planned, added = _plan_again(run)
        if planned.fingerprint != run.fingerprint:
            raise UserError(
                f"the images, captions or encoder weights have changed since the run in {run.folder} began; {advice}"
            )
    except UserError:
        if not (run.config.keep_stored and run.existing_records()):
            raise
        say(f"{run.folder} keeps its own records, though its files now read differently. To train on those, {advice}.")
        return
    if added:
        say(f"{run.folder} keeps its own images, without the {added:,} that were added. To train on those, {advice}.")


def own_records(run: Run) -> Records:
    """The records that the run trains on. They are made again if they were deleted."""
    if run.records is None:
        raise UserError(f"{run.folder} has no data of its own; give --data NAME --root DIR")
    if records := run.existing_records():
        return records
    planned, _ = _plan_again(run)
    if planned.fingerprint != run.fingerprint:
        raise UserError(
            f"the records of {run.folder} are gone, and its data has changed since; to score it on the data as it is "
            "now, give --data and --root"
        )
    return prepare(planned)


def source_to_score_on(data: Data, split: StoredSplit) -> Source:
    """Where most of a run's own images are found and nothing else gives a test split, that is exactly the run's."""
    given = read_given(data)
    own = given.as_stored(split)
    if 2 * own.count > len(split.images) and not given.splits["test"]:
        return own
    return given.with_held_out(data, split)


def plan_to_score_on(run: CaptionerSource, data: Data, split: StoredSplit) -> Plan:
    """Records of `data` through the run's encoders, which hold out nothing that `split` has trained on."""
    if has_ready_records(data):
        return _plan_ready_records(data, split)
    return plan(data, run.encoders, source_to_score_on(data, split), [run.fingerprint] if isinstance(run, Run) else [])
