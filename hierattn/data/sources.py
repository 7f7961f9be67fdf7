"""Which photographs a data set has, with their captions and splits."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from hierattn.config.schema import RELEASE, Data
from hierattn.data import release_1, scenes
from hierattn.data.account import NO_CAPTION, NO_IMAGE, NO_SPLIT, Account
from hierattn.data.cleaning import printable
from hierattn.data.discovery import find_entries
from hierattn.data.matching import match_files, relative_name
from hierattn.data.split_names import SPLITS
from hierattn.data.splitting import Photo, assign_splits, hold_out
from hierattn.errors import UserError
from hierattn.files import digest
from hierattn.vision.images import find_images


@dataclass(frozen=True)
class Source:
    splits: dict[str, list[Photo]]
    account: Account

    def report(self) -> str:
        return self.account.report({split: [p.captions for p in photos] for split, photos in self.splits.items()})


def data_root(data: Data) -> Path:
    if data.layout == "scenes":
        return scenes.ensure(data.scenes)
    if data.root is None:
        raise UserError(f"the {data.name} data set needs --root DIR, the folder with its images and captions")
    if Path(data.root).is_file():
        raise UserError(f"--root must be the folder with the images and captions, and {data.root} is a file")
    if not Path(data.root).is_dir():
        raise UserError(f"the data folder {data.root} does not exist")
    return Path(data.root)


def read_source(data: Data, pictures_needed: bool = True, release: int = RELEASE, compare: bool = True) -> Source:
    """By the rules of `release`, so that an older run finds the data that it began with.

    Without `compare`, the images are not searched for copies, which reads them all.
    """
    root, account = data_root(data), Account()
    if release == 1:
        splits = release_1.read_splits(root, data, pictures_needed, account)
    else:
        hold_out(splits := _given_splits(root, data, pictures_needed, account), data, account, compare)
    for photos in splits.values():  # Mixed, so that every shard is a fair sample of its split.
        photos.sort(key=lambda photo: digest(photo.id))
    return Source(splits, account)


def _given_splits(root: Path, data: Data, pictures_needed: bool, account: Account) -> dict[str, list[Photo]]:
    images = find_images(root)
    if pictures_needed and not images:
        raise UserError(f"found no images in {root}")
    entries, unread = find_entries(root, images, data, account)
    paths = match_files(entries, images, root)
    if pictures_needed and not any(path and entry.captions for entry, path in zip(entries, paths, strict=True)):
        raise UserError(
            f"no caption matches an image in {root}: the captions name {entries[0].name}, "
            f"and the folder has {images[0].relative_to(root)}"
        )
    places = [relative_name(path, root) if path else entry.name for entry, path in zip(entries, paths, strict=True)]
    assign_splits(entries, places, unread, data, account)
    found: dict[str, tuple[Photo, str | None]] = {}
    for entry, path, place in zip(entries, paths, places, strict=True):
        if entry.captions and pictures_needed and not path:
            account.leave_out(NO_IMAGE if entry.split else NO_SPLIT, entry.name, captions=len(entry.captions))
        elif entry.captions:
            name = entry.id or (place if place == printable(place) else ascii(place)[1:-1])
            photo, split = found.get(place, (Photo(name, entry.name, path, ()), entry.split))
            if split != entry.split:
                raise UserError(f"{place} is in two splits, {split} and {entry.split}")
            found[place] = dataclasses.replace(photo, captions=(*photo.captions, *entry.captions)), split
    splits: dict[str, list[Photo]] = {split: [] for split in SPLITS}
    for photo, split in found.values():
        if split is None or (split == "restval" and not data.restval):
            reason = NO_SPLIT if split is None else "restval, which data.restval=true trains on"
            account.leave_out(reason, photo.name, bool(photo.path), len(photo.captions))
        else:
            splits["train" if split == "restval" else split].append(photo)
    captioned = {photo.path for photo, _ in found.values()}
    for path in images:
        if path not in captioned:
            account.leave_out(NO_CAPTION, relative_name(path, root), images=1)
    return splits
