"""Finding the captions in a data set's folder."""

import dataclasses
import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from hierattn.app.folders.given_splits import split_lists
from hierattn.app.folders.readers import READERS, UNREAD_FORMATS
from hierattn.app.folders.reading import Entry, OnlyDrafts, read_captions
from hierattn.app.folders.sidecars import SIDECARS, Sidecars, chosen_suffixes
from hierattn.app.folders.tables import NotCaptions
from hierattn.config.schema import Data
from hierattn.data.datasets.locating import named_file, text_files
from hierattn.data.datasets.report import ReadReport
from hierattn.data.datasets.split_names import SEEDED, split_mentioned, splits_named
from hierattn.data.text.cleaning import clean_name
from hierattn.system.console import listing, say
from hierattn.system.errors import UserError
from hierattn.system.files import digest

CAPTION_SUFFIXES = (*READERS, *UNREAD_FORMATS)
#: Names of files that are likely to hold captions, and of files that are not.
LIKELY = re.compile(r"caption|metadata|token|^dataset|^results|annotation", re.IGNORECASE)
NOTES = re.compile(r"readme|licen", re.IGNORECASE)
FLICKR_PATTERNS = [r"^dataset_flickr", r"(?<!lemma)\.token"]


def is_coco(root: Path, data: Data) -> bool:
    return data.layout == "coco" or any(root.glob("annotations/captions_train201[47].json"))


def find_entries(root: Path, images: list[Path], data: Data, report: ReadReport) -> tuple[list[Entry], list[Path]]:
    """Also returns the text files that were not read, among which may be lists of the splits."""
    if is_coco(root, data) and not data.captions:
        return coco_entries(root, lambda path: read_captions(path, data, report), report), []
    sidecars = Sidecars(images, root)
    files = {
        *text_files(root, CAPTION_SUFFIXES),
        *(p for f in {image.parent for image in images} for p in f.glob("metadata.*")),
    }
    files = {path for path in files - sidecars.paths if path.suffix.lower() in CAPTION_SUFFIXES}
    if suffixes := chosen_suffixes(data.captions):
        return Sidecars(images, root, suffixes).read(data.drafts, report), sorted(files)
    if data.captions:
        path = named_file(root, data.captions)
        return read_captions(path, data, report), sorted(files - {path})
    beside = sidecars.count(data.drafts)
    try:
        found = _caption_files(sorted(files), root, images, data, bool(beside))
    except NotCaptions as in_files:
        try:
            return sidecars.read(data.drafts, report), sorted(files)
        except NotCaptions as in_sidecars:
            raise (in_sidecars if isinstance(in_sidecars, OnlyDrafts) else in_files) from None
    name, entries = next(iter(found)).relative_to(root), [entry for read, _ in found.values() for entry in read]
    choice = f"--set data.captions={name} or data.captions={SIDECARS}"
    is_unsure = any(entry.has_confidence for entry in entries)
    if beside and (is_unsure or 2 * beside >= sum(bool(entry.captions) for entry in entries)):
        raise UserError(f"{root} has a caption file, and a text file beside each image too; choose with {choice}")
    if beside:
        report.notes.append(f"Not read: text files beside {beside:,} images. Choose with {choice}.")
    return _joined(found, root, images, data, report), sorted(files - set(found))


def entries_beside_archives(
    root: Path, images: list[Path], data: Data, report: ReadReport
) -> tuple[list[Entry], list[Path]]:
    """As `find_entries`, for images that were unpacked from tar files while their caption file lies in `root`."""
    files = text_files(root, CAPTION_SUFFIXES)
    if data.captions:
        used = [named_file(root, data.captions)]
        entries = read_captions(used[0], data, report)
    else:
        found = _caption_files(files, root, images, data, has_sidecars=False)
        entries, used = _joined(found, root, images, data, report), list(found)
    return [dataclasses.replace(entry, folder=None) for entry in entries], sorted(set(files) - set(used))


Read = tuple[list[Entry], ReadReport]


def _caption_files(
    files: list[Path], root: Path, images: list[Path], data: Data, has_sidecars: bool
) -> dict[Path, Read]:
    """Every file that holds a person's captions of these images. No file wins by its name alone."""
    if data.layout == "flickr":  # Its download has several versions of the captions.
        named = ([path for path in files if re.search(pattern, path.name)] for pattern in FLICKR_PATTERNS)
        files = next(filter(None, named), files)
    known = {clean_name(name).casefold() for image in images for name in (image.name, image.stem)}
    read: dict[Path, Read] = {}
    refusals: dict[Path, UserError] = {}
    for path in files:
        try:
            report = ReadReport()
            read[path] = read_captions(path, data, report), report
        except UserError as refusal:
            refusals[path] = refusal
    found = {
        path: (entries, report)
        for path, (entries, report) in read.items()
        if any(not known or PurePosixPath(entry.name).name.casefold() in known for entry in entries)
    }
    lists = set(split_lists([path for path in refusals if path.suffix.lower() == ".txt"]))
    errors = {path: error for path, error in refusals.items() if path not in lists and not NOTES.match(path.name)}
    errors = dict(sorted(errors.items(), key=lambda item: not LIKELY.search(item[0].name)))
    for path, error in errors.items():
        # A file that is meant to hold the captions gets its own error, and no other file takes its place.
        is_table = not isinstance(error, NotCaptions) and path.suffix.lower() in (".csv", ".jsonl")
        is_named = re.search("caption|token", path.name, re.IGNORECASE) and not isinstance(error, OnlyDrafts)
        if (is_table or is_named) and not any(LIKELY.search(other.name) for other in found):
            raise error
        if is_named and not isinstance(error, NotCaptions):
            raise error
    if any(entry.has_confidence for entries, _ in found.values() for entry in entries):
        if others := [path for path in errors if _may_name_images(path, images)]:
            raise _several([*found, *others], root)
    if found:
        return found
    if errors and not any("caption" in path.name.lower() for path in read):
        first = next(iter(errors.values()))
        raise NotCaptions(str(first)) if has_sidecars else first
    if read and not has_sidecars:
        # The error from matching will show one name from the file and one from the folder.
        return dict([max(read.items(), key=lambda item: bool(LIKELY.search(item[0].name)))])
    raise NotCaptions(f"found no caption file in {root}; name one with --set data.captions=FILE")


def _may_name_images(path: Path, images: list[Path]) -> bool:
    """For a file that could not be read. A workbook or the like is packed, so it cannot be searched."""
    if path.suffix.lower() in (".xlsx", ".xlsm", ".parquet", *UNREAD_FORMATS):
        return True
    content = path.read_bytes()
    return any(os.fsencode(image.name) in content for image in images[:100])


def _several(paths: list[Path], root: Path) -> UserError:
    names = listing([str(path.relative_to(root)) for path in paths])
    return UserError(f"{root} has several caption files ({names}); choose with --set data.captions=FILE")


def _label(path: Path, root: Path) -> str:
    return path.relative_to(root).with_suffix("").as_posix()


def _joined(found: dict[Path, Read], root: Path, images: list[Path], data: Data, report: ReadReport) -> list[Entry]:
    """Several files are one data set if they differ only in their split, or each lies with its own images."""
    labels = {path: _label(path, root) for path in found}
    marks = splits_named(labels.values())
    splits = {path: marks.get(label) or split_mentioned(path.stem) for path, label in labels.items()}
    folders = {folder for image in images for folder in image.parents}
    confined = len({path.parent for path in found} & folders - {root}) == len(found)
    by_split = None not in splits.values() and len(set(splits.values())) == len(found)
    if len(found) > 1 and not by_split and not (confined and len({path.name for path in found}) == 1):
        raise _several(list(found), root)
    joined = []
    for path, (entries, own) in found.items():
        report.add(own)
        split = splits[path] if len(found) > 1 and by_split and data.splits != SEEDED else None
        joined += [dataclasses.replace(entry, split=entry.split or split, confined=confined) for entry in entries]
        if split:
            report.origins.setdefault(split, str(path.relative_to(root)))
    ids = [entry.id for entry in joined if entry.id is not None]
    unique = len(found) == 1 or len(set(ids)) == len(ids)
    return joined if unique else [dataclasses.replace(entry, id=None) for entry in joined]


def coco_entries(root: Path, read: Callable[[Path], list[Entry]], report: ReadReport) -> list[Entry]:
    files = {path.name: path for path in text_files(root, CAPTION_SUFFIXES)}
    if "dataset_coco.json" in files:
        return read(files["dataset_coco.json"])
    for year in ("2014", "2017"):
        if all(f"captions_{part}{year}.json" in files for part in ("train", "val")):
            say(f"No dataset_coco.json (the Karpathy split) in {root}: validating and testing on parts of val{year}.")
            train, val = (read(files[f"captions_{part}{year}.json"]) for part in ("train", "val"))
            val.sort(key=lambda entry: digest(entry.id))
            held = min(5000, len(val) // 2)
            for entry in train:
                entry.name, entry.split = f"train{year}/{entry.name}", "train"
            for index, entry in enumerate(val):
                entry.name = f"val{year}/{entry.name}"
                entry.split = "val" if index < held else "test" if index < 2 * held else "restval"
            report.origins |= {"train": f"train{year}", "val": f"a part of val{year}", "test": f"a part of val{year}"}
            return train + val
    raise UserError(f"{root} has neither dataset_coco.json nor annotations/captions_train2014.json (or 2017)")
