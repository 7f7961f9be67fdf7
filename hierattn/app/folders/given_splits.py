"""The splits that a data set gives: in its caption file, in lists of names, or by its folders."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from hierattn.app.folders.reading import Entry
from hierattn.config.schema import Data
from hierattn.data.datasets.report import ReadReport
from hierattn.data.datasets.split_names import SEEDED, split_mentioned, splits_named
from hierattn.data.text.cleaning import clean_name
from hierattn.system.console import listing
from hierattn.system.errors import UserError
from hierattn.system.files import read_text


def split_lists(files: Sequence[Path]) -> dict[Path, str]:
    """The files whose names say that they list a split."""
    named = splits_named(path.stem for path in files)
    found = {path: named.get(path.stem) or split_mentioned(path.stem) for path in files}
    return {path: split for path, split in found.items() if split and path.suffix.lower() in (".txt", ".csv", ".tsv")}


def apply_lists(
    entries: Sequence[Entry], places: Sequence[str], lists: Mapping[Path, str], report: ReadReport
) -> set[Path]:
    """`places` are the images' paths from the root. Returns the files that did turn out to list images."""
    by_name, by_path = defaultdict(list), defaultdict(list)
    for entry, place in zip(entries, places, strict=True):
        paths = {PurePosixPath(name.casefold()) for name in (entry.name, place)}
        for key in {str(name) for path in paths for name in (path, path.parent / path.stem)}:
            by_path[key].append(entry)
        for key in {name for path in paths for name in (path.name, path.stem)} | {entry.id or place}:
            by_name[key].append(entry)
    used, sure = set(), splits_named(path.stem for path in lists)
    for path, split in lists.items():
        members, unknown = [], []
        names = [clean_name(line).strip('",;') for line in read_text(path).split("\n") if line.strip()]
        for name in names:
            key, base = name.casefold(), PurePosixPath(name.casefold()).name
            found = by_path.get(key) or by_name.get(base, [])
            if len(found) > 1 and len({entry.name for entry in found}) > 1:
                raise UserError(f"{path}: {name} could be {found[0].name} or {found[1].name}; give its whole path")
            members += found
            if not found:
                unknown.append(name)
        if not members:
            if path.stem in sure and path.suffix.lower() == ".txt":
                raise UserError(f"{path} lists no image that has a caption; it should hold one file name a line")
            continue
        for entry in members:
            if entry.split not in (None, split):
                raise UserError(f"{path}: {entry.name} is in two splits, {entry.split} and {split}")
            entry.split = split
        if path.suffix.lower() != ".txt" and unknown[:1] == names[:1]:
            del unknown[0]  # That line is the table's header.
        if unknown:
            report.warnings.append(f"{path.name} has {len(unknown):,} names with no caption: {listing(unknown, 20)}")
        report.origins[split] = path.name
        used.add(path)
    return used


def folder_splits(places: Sequence[str]) -> list[tuple[str, str] | None]:
    """For each path, its split and the name of the folder that gives it.

    A lone `train/` folder may hold photographs of trains, so it counts as a split only beside `val/` or `test/`.
    """
    folders = [place.split("/")[:-1] for place in places]
    named = splits_named({name for names in folders for name in names})
    if not set(named.values()) - {"train"}:
        return [None] * len(places)
    return [next(((named[name], name) for name in names if name in named), None) for names in folders]


def assign_splits(
    entries: Sequence[Entry], places: Sequence[str], files: list[Path], data: Data, report: ReadReport
) -> None:
    """Sets `split`, which stays None for an image that the given splits leave out."""
    if data.splits != SEEDED and not any(entry.split for entry in entries):
        used = apply_lists(entries, places, split_lists(files), report)
        files = [path for path in files if path not in used]
        for entry, found in zip(entries, [None] * len(places) if used else folder_splits(places), strict=True):
            if found:
                entry.split = found[0]
                report.origins.setdefault(found[0], f"the folder {found[1]}")
    elif data.splits != SEEDED and data.layout == "custom" and not any(entry.id for entry in entries):
        pairs = zip(entries, folder_splits(places), strict=True)
        if moved := [entry.name for entry, found in pairs if found and entry.split not in (None, found[0])]:
            report.notes.append(
                f"{len(moved):,} images lie in another split's folder, which is ignored: {listing(moved)}."
            )
    if files and data.layout != "scenes":
        report.notes.append(f"Not read: {listing([path.name for path in files])}.")
    given = {entry.split for entry in entries if entry.captions}
    all_in_one_split = len(given) == 1 and None not in given
    if data.splits == SEEDED or all_in_one_split:
        report.origins.clear()
        for entry in entries:
            entry.split = None
    if not any(entry.split == "train" for entry in entries):
        report.origins["train"] = "the rest"
        for entry in entries:
            entry.split = entry.split or "train"
