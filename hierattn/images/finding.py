"""Which files in a folder are images."""

import functools
from pathlib import Path

import pillow_heif
from PIL import Image


@functools.cache
def image_suffixes() -> set[str]:
    pillow_heif.register_heif_opener()
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    return suffixes - {
        ".h5",
        ".hdf",
        ".mpg",
        ".mpeg",
        ".bufr",
        ".grib",
    }  # Pillow identifies these, but cannot decode them.


def find_images(folder: Path) -> list[Path]:
    """Every file below `folder` with an extension that Pillow opens, hidden ones aside."""
    found = []
    seen = set()
    pending = [folder]
    while pending:
        current = pending.pop()
        if current.resolve() in seen:  # A linked folder is followed only once.
            continue
        seen.add(current.resolve())
        for path in current.iterdir():
            if path.name.startswith("."):
                continue
            if path.is_dir():
                pending.append(path)
            elif path.suffix.lower() in image_suffixes():
                found.append(path)
    return sorted(found)
