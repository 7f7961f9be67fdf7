"""Each image's split: from the caption file, from lists of names, from its folder, or else drawn with a seed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hierattn.config.schema import Data
from hierattn.console import listing
from hierattn.data.account import Account
from hierattn.data.caption_files import Entry
from hierattn.data.cleaning import clean_name
from hierattn.data.split_names import SEEDED, split_mentioned, splits_named
from hierattn.errors import UserError
from hierattn.files import content_digests, digest, read_text
from hierattn.vision.images import load_image

MOST_HELD_OUT = 5000


@dataclass(frozen=True)
class Photo:
    id: str
    name: str  # As in the caption file.
    path: Path | None  # Imported features need no picture.
    captions: tuple[str, ...]


def split_lists(files: Sequence[Path]) -> dict[Path, str]:
    """The files whose names say that they list a split."""
    named = splits_named(path.stem for path in files)
    found = {path: named.get(path.stem) or split_mentioned(path.stem) for path in files}
    return {path: split for path, split in found.items() if split and path.suffix.lower() in (".txt", ".csv", ".tsv")}


def apply_lists(
    entries: Sequence[Entry], places: Sequence[str], lists: Mapping[Path, str], account: Account
) -> set[Path]:
    """`places` are the images' paths from the root. Returns the files that were lists indeed."""
    by_name, by_path = defaultdict(list), defaultdict(list)
    for entry, place in zip(entries, places, strict=True):
        paths = {PurePosixPath(name.casefold()) for name in (entry.name, place)}
        for key in {str(form) for path in paths for form in (path, path.parent / path.stem)}:
            by_path[key].append(entry)
        for key in {form for path in paths for form in (path.name, path.stem)} | {entry.id or place}:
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
            unknown += [name] * (not found)
        if not members:
            if path.stem in sure and path.suffix.lower() == ".txt":
                raise UserError(f"{path} lists no image that has a caption; it should hold one file name a line")
            continue
        for entry in members:
            if entry.split not in (None, split):
                raise UserError(f"{path}: {entry.name} is in two splits, {entry.split} and {split}")
            entry.split = split
        if unknown := unknown[path.suffix.lower() != ".txt" and unknown[:1] == names[:1] :]:  # A table has a header.
            account.warnings.append(f"{path.name} has {len(unknown):,} names with no caption: {listing(unknown, 20)}")
        account.origins[split] = path.name
        used.add(path)
    return used


def folder_splits(places: Sequence[str]) -> list[tuple[str, str] | None]:
    """For each path, a split and the folder that says so. A folder of trains alone is no split."""
    folders = [place.split("/")[:-1] for place in places]
    named = splits_named({name for names in folders for name in names})
    if not set(named.values()) - {"train"}:
        return [None] * len(places)
    return [next(((named[name], name) for name in names if name in named), None) for names in folders]


def assign_splits(
    entries: Sequence[Entry], places: Sequence[str], files: list[Path], data: Data, account: Account
) -> None:
    """Sets `split`, which stays None for an image that the given splits leave out."""
    if data.splits != SEEDED and not any(entry.split for entry in entries):
        used = apply_lists(entries, places, split_lists(files), account)
        files = [path for path in files if path not in used]
        for entry, found in zip(entries, [None] * len(places) if used else folder_splits(places), strict=True):
            if found:
                entry.split = found[0]
                account.origins.setdefault(found[0], f"the folder {found[1]}")
    elif data.splits != SEEDED and data.layout == "custom" and not any(entry.id for entry in entries):
        pairs = zip(entries, folder_splits(places), strict=True)
        if moved := [entry.name for entry, found in pairs if found and entry.split not in (None, found[0])]:
            account.notes.append(
                f"{len(moved):,} images lie in another split's folder, which is ignored: {listing(moved)}."
            )
    if files and data.layout != "scenes":
        account.notes.append(f"Not read: {listing([path.name for path in files])}.")
    given = {entry.split for entry in entries if entry.captions}
    if data.splits == SEEDED or len(given - {None}) == 1 == len(given):  # One split alone is no division.
        account.origins.clear()
        for entry in entries:
            entry.split = None
    if not any(entry.split == "train" for entry in entries):
        account.origins["train"] = "the rest"
        for entry in entries:
            entry.split = entry.split or "train"


def _is_unreadable(photo: Photo) -> bool:
    try:
        if photo.path:
            load_image(photo.path)
    except UserError:
        return True
    return False


def hold_out(splits: dict[str, list[Photo]], data: Data, account: Account, compare: bool = True) -> None:
    """Fills empty splits from the training images, whatever the order of the caption file. Copies stay together."""
    digests = content_digests([photo.path for photos in splits.values() for photo in photos if photo.path and compare])

    def content(photo: Photo) -> str:
        return digests[photo.path] if photo.path in digests and digests[photo.path] != "unreadable" else photo.id

    train = sorted(splits["train"], key=lambda photo: digest([data.split_seed, photo.id]))
    wanted = min(MOST_HELD_OUT, max(1, round(len(train) * data.held_out)))
    empty = [split for split in ("test", "val") if not splits[split]]
    copies = defaultdict(list)
    for photo in train:
        copies[content(photo)].append(photo)
    groups = list(copies.values()) if len(copies) > len(empty) else [[photo] for photo in train]
    if len(groups) <= len(empty):
        raise UserError("too few captioned images: training, validation and test each need at least one")
    if wanted < 4:  # So few could all be unreadable, and leave their split empty.
        groups[:12] = sorted(groups[:12], key=lambda group: bool(empty) and _is_unreadable(group[0]))
    for number, split in enumerate(empty):
        kept: list[list[Photo]] = []
        spare = len(groups) - len(empty) + number
        for group in groups:
            fits = len(splits[split]) + len(group) <= wanted and spare > 0
            spare -= fits
            (splits[split].extend if fits else kept.append)(group)  # type: ignore[operator]
        if not splits[split]:
            splits[split] = kept.pop(kept.index(min(kept, key=len)))
        groups = kept
        account.origins[split] = f"drawn from the training images, with data.split_seed={data.split_seed}"
    splits["train"] = [photo for group in groups for photo in group]
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for split, photos in splits.items():
        for photo in photos:
            places[content(photo)].setdefault(split, f"{photo.name} ({split})")
    if leaks := [" = ".join(names.values()) for names in places.values() if len(names) > 1]:
        account.warnings.append(
            f"{len(leaks):,} photograph{'s have' if leaks[1:] else ' has'} identical copies in more than one split, "
            f"which flatters the scores: {listing(leaks, 3)}"
        )
