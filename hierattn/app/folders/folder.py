"""A person's folder as the library's list of images, with their captions and the splits that its files give."""

import copy
from pathlib import Path

from hierattn.app.folders.archives import find_archives, unpack
from hierattn.app.folders.discovery import CAPTION_SUFFIXES, entries_beside_archives, find_entries
from hierattn.app.folders.given_splits import assign_splits
from hierattn.app.folders.matching import match_files, relative_name
from hierattn.app.folders.tables import NotCaptions
from hierattn.config.schema import Data
from hierattn.data.datasets.locating import named_file, text_files
from hierattn.data.datasets.photo import Photo, Splits
from hierattn.data.datasets.report import NO_CAPTION, NO_IMAGE, NO_SPLIT, ReadReport
from hierattn.data.datasets.split_names import SPLITS
from hierattn.data.images.finding import search
from hierattn.data.images.identity import identify
from hierattn.data.text.cleaning import printable
from hierattn.system.errors import UserError


def read_folder(root: Path, data: Data, read_files: bool) -> tuple[Splits, ReadReport]:
    """Without `read_files`, no image gets a digest."""
    try:
        return _read(root, data, read_files, ReadReport())
    except NotCaptions:
        if not (archives := find_archives(root)) or (data.captions and search(root).images):
            raise
    report = ReadReport()
    folder = unpack(root, archives, report)
    if data.captions and named_file(root, data.captions).is_file():
        return _read(folder, data, read_files, report, captions_in=root)
    try:
        return _read(folder, data, read_files, copy.deepcopy(report))
    except NotCaptions:
        if not [path for path in text_files(root, CAPTION_SUFFIXES) if path not in archives]:
            raise
    return _read(folder, data, read_files, report, captions_in=root)


def _read(
    root: Path, data: Data, read_files: bool, report: ReadReport, captions_in: Path | None = None
) -> tuple[Splits, ReadReport]:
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
    return splits, report
