"""Which caption store a folder is reviewed in."""

import os
from collections.abc import Callable
from pathlib import Path

from hierattn.app.folders.discovery import CAPTION_SUFFIXES, LIKELY
from hierattn.app.folders.sidecar_files import TEXT_SUFFIXES
from hierattn.app.folders.sidecars import Sidecars
from hierattn.app.folders.stores.base import CaptionStore
from hierattn.app.folders.stores.csv_store import CsvStore
from hierattn.app.folders.stores.sidecar_store import SidecarStore
from hierattn.app.folders.stores.xmp_store import EmbeddedStore, XmpStore
from hierattn.data.datasets.locating import text_files
from hierattn.system.console import listing
from hierattn.system.errors import UserError

NEW_TABLE = "captions.csv"
TABLE_SUFFIXES = (".csv", ".tsv")
BY_FLAG: dict[str, Callable[..., CaptionStore]] = {"sidecars": SidecarStore, "xmp": XmpStore, "embed": EmbeddedStore}


def is_inside(path: Path, folder: Path) -> bool:
    """`folder` has no links in its path. One in `path` is followed."""
    return os.path.realpath(path).startswith(os.path.join(folder, ""))


def _is_caption_table(path: Path) -> bool:
    try:
        CsvStore(path)
    except UserError:
        if LIKELY.search(path.name):
            raise
        return False
    return True


def usual_store(folder: Path, images: list[Path]) -> CaptionStore:
    """The store that holds the folder's captions already, or else a new table."""
    has_text = any(name.lower().endswith(TEXT_SUFFIXES) for _, _, names in os.walk(folder) for name in names)
    beside = Sidecars(images, folder, TEXT_SUFFIXES).paths if has_text else set()
    candidates = [path for path in text_files(folder, CAPTION_SUFFIXES) if path not in beside and path.is_file()]
    if outside := [
        path for path in candidates if path.suffix.lower() in TABLE_SUFFIXES and not is_inside(path, folder)
    ]:
        raise UserError(f"{outside[0]} is a link that leads out of the folder; to use it, name it with --csv")
    tables = [path for path in candidates if path.suffix.lower() in TABLE_SUFFIXES]
    if len(tables) > 1 or (tables and not LIKELY.search(tables[0].name)):
        tables = list(filter(_is_caption_table, tables))
    if len(tables) + bool(beside) > 1:
        places = [str(path.relative_to(folder)) for path in tables]
        if beside:
            places.append("text files beside the images")
        raise UserError(f"{folder} has captions in {listing(places)}; choose with --csv FILE or --sidecars")
    if beside:
        return SidecarStore(roots=[folder])
    others = [path for path in candidates if LIKELY.search(path.name) and path.suffix.lower() not in TABLE_SUFFIXES]
    if others and not tables:
        raise UserError(
            f"review cannot write to {others[0]}; save its captions as a CSV file with the columns image and caption, "
            f"or start afresh with --csv {folder / NEW_TABLE}"
        )
    return CsvStore(tables[0] if tables else folder / NEW_TABLE)
