"""Which files in a folder are photographs."""

import contextlib
import functools
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pillow_heif
from PIL import Image

RAW_SUFFIXES = {".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw"}
#: Pillow identifies these, but cannot decode them.
NOT_IMAGES = {".h5", ".hdf", ".mpg", ".mpeg", ".bufr", ".grib"}
#: Where NAS boxes, operating systems and photo managers keep thumbnails, snapshots and deleted files.
SYSTEM_FOLDER = re.compile(
    r"@eadir|@__thumb|@recycle|@recently-snapshot|@transcode|#recycle|#snapshot|\$recycle\.bin|recycler|__macosx"
    r"|system volume information|lost\+found|network trash folder|.*\.lrdata",
    re.IGNORECASE,
)
#: Training tools keep a mask for photo.jpg under such a name, beside it.
MASK = re.compile(r"(.*?)(?:-masklabel|-condlabel|[._-]mask)\.png", re.IGNORECASE)
OUR_PICTURE = re.compile(r".*\.(?:global|local)_attention\.png")


class Found(NamedTuple):
    images: list[Path]
    #: The images that are not photographs of their own, by the reason.
    passed_over: dict[str, list[Path]]


@functools.cache
def register_formats() -> None:
    pillow_heif.register_heif_opener()
    with contextlib.suppress(ImportError):
        import pillow_jxl  # noqa: F401  (It comes with the `formats` extra, and registers itself.)


@functools.cache
def image_suffixes() -> set[str]:
    """Those that need the `formats` extra count too, so that such a file is named and not passed over."""
    register_formats()
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    return (suffixes | RAW_SUFFIXES | {".jxl"}) - NOT_IMAGES


def search(folder: Path) -> Found:
    """Every image below `folder`, hidden ones aside."""
    images: list[Path] = []
    passed_over: dict[str, list[Path]] = defaultdict(list)
    seen = set()
    pending = [(folder, False)]
    while pending:
        current, is_system = pending.pop()
        if current.resolve() in seen:  # A linked folder is followed only once.
            continue
        seen.add(current.resolve())
        here = []
        for entry in _entries(current, is_system):
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                pending.append((current / entry.name, is_system or bool(SYSTEM_FOLDER.fullmatch(entry.name))))
            elif os.path.splitext(entry.name)[1].lower() in image_suffixes():
                here.append(entry.name)
        parts = map(os.path.splitext, here)
        developed = {stem.casefold() for stem, suffix in parts if suffix.lower() not in RAW_SUFFIXES}
        for name in here:
            reason = "in a folder of thumbnails or deleted files" if is_system else _why_passed_over(name, developed)
            (passed_over[reason] if reason else images).append(current / name)
    return Found(
        sorted(images, key=lambda path: path.parts), {reason: sorted(paths) for reason, paths in passed_over.items()}
    )


def _entries(folder: Path, is_system: bool) -> list[os.DirEntry[str]]:
    """Those that are not hidden. A system's folder may be unreadable."""
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.name.startswith(".")]
    except PermissionError:
        if not is_system:
            raise
        return []


def _why_passed_over(name: str, developed: set[str]) -> str | None:
    """`developed` has the stems of the folder's images that are not raw files."""
    if (mask := MASK.fullmatch(name)) and mask[1].casefold() in developed:
        return "a mask of another image"
    stem, suffix = os.path.splitext(name)
    if suffix.lower() in RAW_SUFFIXES and stem.casefold() in developed:
        return "the raw file of another image"
    return "a picture of attention" if OUR_PICTURE.fullmatch(name) else None
