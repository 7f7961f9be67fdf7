"""Photographs to records, a shard at a time, so that interrupted work is kept."""

import contextlib
import copy
import dataclasses
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierattn.config.encoders import EncoderSettings
from hierattn.config.models import BRANCHES
from hierattn.config.schema import Data
from hierattn.data.datasets.report import NO_IMAGE, UNREADABLE, ReadReport
from hierattn.data.datasets.sources import Source, read_source
from hierattn.data.datasets.split_names import SPLITS
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.encoders.identity import describe_encoders, identities
from hierattn.data.records.examples import ExampleMaker
from hierattn.data.records.folder import FORMAT_VERSION, MANIFEST, Records, branch_bytes, shard_index, write_manifest
from hierattn.data.records.shards import Shard, plan_shards
from hierattn.data.records.writing import Example, write_shard
from hierattn.system import cache, files
from hierattn.system.console import progress, say
from hierattn.system.errors import UserError


@dataclass(frozen=True)
class Plan:
    """What a data set's records will be, known without running an encoder."""

    data: Data
    fingerprint: str  # Equal to that of the finished `Records`.
    folder: Path
    shards: list[Shard]  # Empty for records that were made elsewhere.
    report: ReadReport
    split: StoredSplit
    maker: ExampleMaker | None = None


def has_ready_records(data: Data) -> bool:
    """True if the settings name records that were made elsewhere, and no photographs to make them from."""
    return data.layout == "records" or bool(data.records and not data.root and data.layout != "scenes")


def plan(
    data: Data, branches: Collection[str] = BRANCHES, source: Source | None = None, known: Collection[str | None] = ()
) -> Plan:
    """Plans records of `branches`, from `source` or else from the whole data set.

    They get the other branch too where such records exist already, or would have a `known` fingerprint.
    """
    if has_ready_records(data):
        ready = _open_existing(data)
        return Plan(data, ready.fingerprint, ready.folder, [], ReadReport(), StoredSplit.of(ready.photos()))
    unread: dict[str, Any] = {f"{name}_encoder": EncoderSettings() for name in BRANCHES if name not in branches}
    needed = dataclasses.replace(data, **unread)
    source = source or read_source(data)
    if data.records or needed == data or needed.is_imported != data.is_imported:
        return _plan(data, source)
    least = _plan(needed, source)
    with contextlib.suppress(UserError):  # The other encoder's weights may be absent.
        if least.fingerprint not in known:
            whole = _plan(data, source)
            if whole.fingerprint in known or (whole.folder / MANIFEST).exists():
                return whole
    return least


def _plan(data: Data, source: Source) -> Plan:
    maker = ExampleMaker(data)
    shards = plan_shards(source.splits, maker)
    # The folder's name follows its content, so new data never overwrites what a run was trained on.
    content = files.digest([shard.source for shard in shards])
    folder = Path(data.records) if data.records else cache.records_folder(f"{data.name}-{content}")
    files.refuse_undecodable(folder)
    return Plan(data, content, folder, shards, source.report, StoredSplit.of(source.splits, source.report.drawn), maker)


def prepare(planned: Plan, strict: bool = False) -> Records:
    """Makes whatever is missing of the records, and opens them."""
    result = prepare_part(planned, strict, (0, 1))
    if result is None:
        raise UserError(f"another process changed the records in {planned.folder} while they were being made")
    return result


def prepare_part(planned: Plan, strict: bool, part: tuple[int, int]) -> Records | None:
    """Makes every `part[1]`-th shard, from number `part[0]`. None while other parts are unfinished."""
    data, folder, shards, report = planned.data, planned.folder, planned.shards, copy.deepcopy(planned.report)
    if planned.maker is None:
        existing = Records(folder)
        say(report.describe({split: list(images.values()) for split, images in existing.captions.items()}))
        return existing
    used = {split: [p.captions for s in shards if s.split == split for p in s.photos] for split in SPLITS}
    say(report.describe(used))  # The user sees this before the hours of extraction.
    if strict:
        report.refuse_faults()
    encoders = planned.maker.encoders
    if data.records:
        _check_folder(folder, encoders)
    if pending := [shard for shard in shards[part[0] :: part[1]] if not shard.is_finished(folder)]:
        _extract(pending, folder, planned.maker)
    indexes = [shard_index(folder, shard.name) or {} for shard in shards]
    for shard, index in zip(shards, indexes, strict=True):
        stored = {image for image, _ in index.get("images", [])}
        lost = [photo for photo in shard.photos if photo.id not in stored and index.get("source") == shard.source]
        for photo, reason in zip(lost, index.get("skipped", []), strict=False):
            report.leave_out(UNREADABLE, reason, bool(photo.path), len(photo.captions))
    if strict:
        report.refuse_faults()
    if left := sum(index.get("source") != shard.source for index, shard in zip(indexes, shards, strict=True)):
        say(f"This part is finished; {left} shards of other parts are still to come in {folder}.")
        return None
    if pending or not (folder / MANIFEST).exists() or _listed(folder) != _names(shards):
        write_manifest(folder, _names(shards), encoders)
    result = Records(folder)
    if report.names(UNREADABLE):
        report.notes, report.warnings = ["Without the images that cannot be read:"], []
        say(report.describe({split: list(images.values()) for split, images in result.captions.items()}))
    counts = ", ".join(f"{len(images):,} {split}" for split, images in result.captions.items())
    missing, unreadable = len(report.names(NO_IMAGE)), len(report.names(UNREADABLE))
    skips = f"; skipped {missing} missing and {unreadable} unreadable" if missing or unreadable else ""
    say(f"Records: {counts} images{skips}, in {folder}")
    return result


def _open_existing(data: Data) -> Records:
    if not (folder := data.records or data.root):
        raise UserError("--data records needs --root DIR, the folder with the records")
    result = Records(Path(folder))
    if data.layout != "records":
        _check_folder(Path(folder), identities(data))
    return result


def _names(shards: list[Shard]) -> dict[str, list[str]]:
    return {split: [shard.name for shard in shards if shard.split == split] for split in SPLITS}


def _listed(folder: Path) -> dict[str, list[str]]:
    return files.read_versioned(folder / MANIFEST, FORMAT_VERSION, "shards")["shards"]


def _check_folder(folder: Path, encoders: dict[str, Any]) -> None:
    for path in (folder / MANIFEST, *sorted(folder.glob("*-[0-9]*.json"))[:1]):
        if path.exists():
            stored = files.read_versioned(path, FORMAT_VERSION).get("encoders", encoders)
            if stored != encoders:
                raise UserError(
                    f"the records in {folder} come from another encoder ({describe_encoders(stored)}) "
                    f"than the one asked for ({describe_encoders(encoders)})"
                )


def _extract(shards: list[Shard], folder: Path, maker: ExampleMaker) -> None:
    encoders = maker.encoders
    folder.mkdir(parents=True, exist_ok=True)
    if stale := sum(bool(shard_index(folder, s.name)) and not s.is_finished(folder) for s in shards):
        say(f"Images or captions have changed since {folder} was made: remaking {stale} shards.")
        (folder / MANIFEST).unlink(missing_ok=True)
    shards = [shard for shard in shards if not shard.link_from_cache(folder)]
    if not shards:
        return
    count = sum(len(shard.photos) for shard in shards)
    copied = {shard.name: shard.branches_in_cache(folder, maker) for shard in shards}
    first = copied[shards[0].name]
    size = count * maker.bytes_per_image(shards[0].photos, first)
    size += len(shards) * sum(branch_bytes(path, branch) for branch, path in first.items())
    for branch in sorted({branch for found in copied.values() for branch in found}):
        say(f"Copying the {branch} features that earlier records hold.")
    say(
        f"Extracting {count:,} images with {describe_encoders(encoders)}: "
        f"about {max(size / 1e9, 0.01):.2f} GB in {folder}"
    )
    files.check_free_space(folder, size, "set HIERATTN_CACHE to a larger disk")
    with progress("extract", count, unit="image") as bar:

        def examples(shard: Shard, skipped: list[str]) -> Iterator[Example]:
            for result in maker.examples(shard.photos, shard.split != "train", copied[shard.name]):
                bar.update()
                if isinstance(result, UserError):
                    say(f"Skipped {result}")
                    skipped.append(str(result))
                else:
                    yield result

        for shard in shards:
            with shard.lock(folder):
                if shard.is_finished(folder):
                    bar.update(len(shard.photos))
                    continue
                files.remove_partial(folder, f"{shard.name}.*")
                skipped: list[str] = []
                notes = {"source": shard.source, "encoders": encoders, "skipped": skipped}
                write_shard(folder, shard.name, examples(shard, skipped), notes)
