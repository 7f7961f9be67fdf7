"""Which photographs a data set has, with their captions and splits."""

import copy
from dataclasses import dataclass
from pathlib import Path

from hierattn.captions.report import NO_CAPTION, NO_IMAGE, NO_SPLIT, ReadReport
from hierattn.captions.split_names import SPLITS
from hierattn.captions.tables import NotCaptions
from hierattn.config.schema import Data
from hierattn.datasets import scenes
from hierattn.datasets.archives import find_archives, unpack
from hierattn.datasets.discovery import entries_beside_archives, find_entries, named_file, text_files
from hierattn.datasets.given_splits import assign_splits
from hierattn.datasets.held_out import hold_out
from hierattn.datasets.matching import match_files, relative_name
from hierattn.datasets.photo import Photo, Splits
from hierattn.datasets.stored_split import NOTHING_STORED, StoredSplit
from hierattn.errors import UserError
from hierattn.files import digest
from hierattn.images.finding import search
from hierattn.images.identity import identify
from hierattn.text.cleaning import printable


@dataclass(frozen=True)
class Source:
    splits: Splits
    report: ReadReport

    def describe(self) -> str:
        return self.report.describe({split: [p.captions for p in photos] for split, photos in self.splits.items()})

    def with_held_out(self, data: Data, stored: StoredSplit = NOTHING_STORED) -> "Source":
        report = copy.deepcopy(self.report)
        return Source(_mixed(hold_out(self.splits, data, stored, report)), report)

    def as_stored(self, stored: StoredSplit) -> "Source":
        """Only a run's own images, under its ids and in its splits."""
        own, report = _mixed(stored.select(self.splits)), copy.deepcopy(self.report)
        report.origins = dict.fromkeys(SPLITS, "as in the run")
        if added := self.count - sum(map(len, own.values())):
            report.notes.append(f"{added:,} images were added after the run began, and are left out.")
        return Source(own, report)

    @property
    def count(self) -> int:
        return sum(map(len, self.splits.values()))


def _mixed(splits: Splits) -> Splits:
    """In a fixed order that looks random, so that every shard is a fair sample of its split."""
    return {split: sorted(splits[split], key=lambda photo: digest(photo.id)) for split in SPLITS}


def data_root(data: Data) -> Path:
    if data.layout == "scenes":
        return scenes.ensure(data.scenes)
    if data.layout == "records":
        raise UserError("this needs the photographs, so name the data set itself, not its records")
    if data.root is None:
        raise UserError(f"the {data.name} data set needs --root DIR, the folder with its images and captions")
    if Path(data.root).is_file():
        raise UserError(f"--root must be the folder with the images and captions, and {data.root} is a file")
    if not Path(data.root).is_dir():
        raise UserError(f"the data folder {data.root} does not exist")
    return Path(data.root)


def read_source(data: Data, stored: StoredSplit = NOTHING_STORED, read_files: bool = True) -> Source:
    """The data set in all three splits. An image that `stored` knows keeps its split."""
    source = read_given(data, read_files).with_held_out(data, stored)
    for split, photos in source.splits.items():
        if not photos and stored.everything:
            raise UserError(f"no {split} image is left once the earlier run's images keep their splits; add new images")
        if not photos:
            raise UserError("too few captioned images: training, validation and test each need at least one")
    return source


def read_given(data: Data, read_files: bool = True) -> Source:
    """Reads the data set with only the splits that its files give. Without `read_files`, no image gets a digest."""
    root = data_root(data)
    try:
        return _read_folder(root, data, read_files, ReadReport())
    except NotCaptions:
        if not (archives := find_archives(root)) or (data.captions and search(root).images):
            raise
    report = ReadReport()
    folder = unpack(root, archives, report)
    if data.captions and named_file(root, data.captions).is_file():
        return _read_folder(folder, data, read_files, report, captions_in=root)
    try:
        return _read_folder(folder, data, read_files, copy.deepcopy(report))
    except NotCaptions:
        if not [path for path in text_files(root) if path not in archives]:
            raise
    return _read_folder(folder, data, read_files, report, captions_in=root)


def _read_folder(
    root: Path, data: Data, read_files: bool, report: ReadReport, captions_in: Path | None = None
) -> Source:
    """`captions_in` is the folder of the caption files, where that is not the images' own."""
    pictures_needed = not data.is_imported
    images, passed_over = search(root)
    if pictures_needed and not images:
        raise NotCaptions(f"found no images in {root}")
    if captions_in:
        entries, unread = entries_beside_archives(captions_in, images, data, report)
    else:
        entries, unread = find_entries(root, images, data, report)
    for reason, others in passed_over.items():
        for other in others:
            report.leave_out(reason, relative_name(other, root), images=1)
    paths = match_files(entries, images, root)
    if pictures_needed and not any(path and entry.captions for entry, path in zip(entries, paths, strict=True)):
        raise UserError(
            f"no caption matches an image in {root}: the captions name {entries[0].name}, "
            f"and the folder has {images[0].relative_to(root)}"
        )
    places = [relative_name(path, root) if path else entry.name for entry, path in zip(entries, paths, strict=True)]
    assign_splits(entries, places, unread, data, report)
    found: dict[str, tuple[Photo, str | None]] = {}
    for entry, path, place in zip(entries, paths, places, strict=True):
        if entry.captions and pictures_needed and not path:
            report.leave_out(NO_IMAGE if entry.split else NO_SPLIT, entry.name, captions=len(entry.captions))
        elif entry.captions:
            name = entry.id or (place if place == printable(place) else ascii(place)[1:-1])
            identity = identify(path) if path and read_files else None
            photo, split = found.get(place, (Photo(name, entry.name, path, ()), entry.split))
            if split != entry.split:
                raise UserError(f"{place} is in two splits, {split} and {entry.split}")
            captions, drafts = (*photo.captions, *entry.captions), (*photo.drafts, *entry.drafts)
            content, picture = (identity.file, identity.picture) if identity else (None, None)
            found[place] = Photo(photo.id, photo.name, path, captions, content, picture, drafts), split
    splits: Splits = {split: [] for split in SPLITS}
    for photo, split in found.values():
        if split is None or (split == "restval" and not data.restval):
            reason = NO_SPLIT if split is None else "restval, which data.restval=true trains on"
            report.leave_out(reason, photo.name, bool(photo.path), len(photo.captions))
        else:
            splits["train" if split == "restval" else split].append(photo)
    captioned = {photo.path for photo, _ in found.values()}
    for path in images:
        if path not in captioned:
            report.leave_out(NO_CAPTION, relative_name(path, root), images=1)
    return Source(splits, report)
