"""Photographs to records, a shard at a time, so that interrupted work is kept."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierattn import files
from hierattn.config.schema import Data
from hierattn.console import listing, progress, say
from hierattn.data import records
from hierattn.data.examples import ExampleMaker
from hierattn.data.records import MANIFEST, Example, Records
from hierattn.data.shards import Shard, plan_shards
from hierattn.data.sources import read_source
from hierattn.errors import UserError
from hierattn.vision.extractor import describe, identities


@dataclass(frozen=True)
class Plan:
    """What a data set's records will be, known without running an encoder."""

    data: Data
    fingerprint: str  # Equal to that of the finished `Records`.
    folder: Path
    shards: list[Shard]  # Empty for records that were made elsewhere.
    missing: list[str]
    maker: ExampleMaker | None = None


def plan(data: Data) -> Plan:
    if data.layout == "records" or (data.records and not data.root and data.layout != "scenes"):
        existing = _open_existing(data)
        return Plan(data, existing.fingerprint, existing.folder, [], [])
    source, maker = read_source(data, pictures_needed=not data.is_imported), ExampleMaker(data)
    shards = plan_shards(source.splits, maker)
    # The folder's name follows its content, so new data never overwrites what a run was trained on.
    content = files.digest([shard.source for shard in shards])
    folder = Path(data.records) if data.records else files.cache_folder() / "records" / f"{data.name}-{content}"
    return Plan(data, content, folder, shards, source.missing, maker)


def prepare(planned: Plan, strict: bool = False) -> Records:
    """The records, made if need be."""
    result = prepare_part(planned, strict, (0, 1))
    if result is None:
        raise UserError(f"another process changed the records in {planned.folder} while they were being made")
    return result


def prepare_part(planned: Plan, strict: bool, part: tuple[int, int]) -> Records | None:
    """Makes every `part[1]`-th shard, from number `part[0]`. None while other parts are unfinished."""
    data, folder, shards, missing = planned.data, planned.folder, planned.shards, planned.missing
    if planned.maker is None:
        return Records(folder)
    if strict and missing:
        raise UserError(f"{len(missing)} captioned images are missing: {listing(missing)}")
    if missing:
        say(f"Skipped, having captions but no image file: {listing(missing, 20)}")
    encoders = planned.maker.encoders
    if data.records:
        _check_folder(folder, encoders)
    if pending := [shard for shard in shards[part[0] :: part[1]] if not shard.is_finished(folder)]:
        _extract(pending, folder, planned.maker)
    indexes = [records.shard_index(folder, shard.name) or {} for shard in shards]
    skipped = [reason for index in indexes for reason in index.get("skipped", [])]
    if strict and skipped:
        raise UserError(f"{len(skipped)} images cannot be read: {listing(skipped)}")
    if skipped and not pending:
        say(f"Left out as unreadable: {listing(skipped)}")
    if left := sum(index.get("source") != shard.source for index, shard in zip(indexes, shards, strict=True)):
        say(f"This part is finished; {left} shards of other parts are still to come in {folder}.")
        return None
    if pending or not (folder / MANIFEST).exists() or _listed(folder) != _names(shards):
        records.write_manifest(folder, _names(shards), encoders)
    result = Records(folder)
    counts = ", ".join(f"{len(images):,} {split}" for split, images in result.captions.items())
    lost = f"; skipped {len(missing)} missing and {len(skipped)} unreadable" if missing or skipped else ""
    say(f"Records: {counts} images{lost}, in {folder}")
    return result


def _open_existing(data: Data) -> Records:
    if not (folder := data.records or data.root):
        raise UserError("--data records needs --root DIR, the folder with the records")
    result = Records(Path(folder))
    if data.layout != "records":
        _check_folder(Path(folder), identities(data))
    return result


def _names(shards: list[Shard]) -> dict[str, list[str]]:
    return {split: [shard.name for shard in shards if shard.split == split] for split in records.SPLITS}


def _listed(folder: Path) -> dict[str, list[str]]:
    return files.read_versioned(folder / MANIFEST, records.FORMAT_VERSION, "shards")["shards"]


def _check_folder(folder: Path, encoders: dict[str, Any]) -> None:
    for path in (folder / MANIFEST, *sorted(folder.glob("*-[0-9]*.json"))[:1]):
        if path.exists():
            stored = files.read_versioned(path, records.FORMAT_VERSION).get("encoders", encoders)
            if stored != encoders:
                raise UserError(
                    f"the records in {folder} come from another encoder ({describe(stored)}) "
                    f"than the one asked for ({describe(encoders)})"
                )


def _extract(shards: list[Shard], folder: Path, maker: ExampleMaker) -> None:
    encoders = maker.encoders
    folder.mkdir(parents=True, exist_ok=True)
    if stale := sum(bool(records.shard_index(folder, s.name)) and not s.is_finished(folder) for s in shards):
        say(f"Images or captions have changed since {folder} was made: remaking {stale} shards.")
        (folder / MANIFEST).unlink(missing_ok=True)
    shards = [shard for shard in shards if not shard.borrow(folder)]
    if not shards:
        return
    count = sum(len(shard.photos) for shard in shards)
    copied = {shard.name: shard.branches_in_cache(folder, maker) for shard in shards}
    first = copied[shards[0].name]
    size = count * maker.bytes_per_image(shards[0].photos, first)
    size += len(shards) * sum(records.branch_bytes(path, branch) for branch, path in first.items())
    free = shutil.disk_usage(folder).free
    for branch in sorted({branch for found in copied.values() for branch in found}):
        say(f"Copying the {branch} features that earlier records hold.")
    say(f"Extracting {count:,} images with {describe(encoders)}: about {size / 1e9:.2f} GB in {folder}")
    if size > free:
        raise UserError(f"{folder} has only {free / 1e9:.2f} GB free; set HIERATTN_CACHE to a larger disk")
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
            with shard.claim(folder):
                if shard.is_finished(folder):
                    bar.update(len(shard.photos))
                    continue
                files.remove_partial(folder, f"{shard.name}.*")
                skipped: list[str] = []
                notes = {"source": shard.source, "encoders": encoders, "skipped": skipped}
                records.write_shard(folder, shard.name, examples(shard, skipped), notes)
