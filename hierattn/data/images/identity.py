"""Which picture a file holds. A picture stays the same when it is renamed, rated, tagged or described."""

import contextlib
import hashlib
import io
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, TiffImagePlugin

from hierattn.data.images import containers
from hierattn.system import cache, files

#: A larger file is not read into memory, and goes by the digest of all its bytes.
LARGEST_FILE = 1 << 29
PNG_PICTURE = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fcTL", b"fdAT")
WEBP_PICTURE = (b"VP8 ", b"VP8L", b"ALPH", b"ANMF")


class Identity(NamedTuple):
    picture: str  # The digest of the coded picture, without its metadata.
    file: str  # The digest of all the file's bytes.
    first_file: str  # That digest as it was when we first saw this picture under this name.


def identify(path: Path) -> Identity | None:
    """None if the file cannot be read. The cache keeps the result until the file's size or times change."""
    notes = cache.notes_beside(cache.DIGESTS, path, "pictures")
    try:
        status, known = files.status_of(path), notes.get(path.name)
        if known and known[0] == status:
            return Identity(*known[1:])
        picture, whole = _digests(path)
    except OSError:
        return None
    found = Identity(picture, whole, known[3] if known and known[1] == picture else whole)
    notes.put(path.name, [status, *found])
    return found


def picture_digest(path: Path) -> str:
    return found.picture if (found := identify(path)) else "unknown"


def last_picture_at(path: Path) -> str | None:
    """The digest of the picture that we last saw at a path, which may have gone since."""
    known = cache.notes_beside(cache.DIGESTS, path, "pictures").get(path.name)
    return known[1] if known else None


def pixel_digest(pixels: np.ndarray) -> str:
    """For a decoded picture. Unlike `picture_digest`, it changes with the orientation and the colour profile."""
    return _digest_of([repr(pixels.shape).encode(), np.ascontiguousarray(pixels).data])


def _digests(path: Path) -> tuple[str, str]:
    if not path.is_file():
        raise FileNotFoundError(path)
    if path.stat().st_size > LARGEST_FILE:
        return (files.file_digest(path),) * 2
    content, parts = path.read_bytes(), None
    with contextlib.suppress(ValueError, IndexError, struct.error):
        parts = _picture_parts(content, path.suffix.lower())
    whole = _digest_of([content])
    return _digest_of(parts) if parts else whole, whole


def _picture_parts(content: bytes, suffix: str) -> Sequence[bytes | memoryview]:
    """It is empty for the other formats, such as raw files, whose metadata usually lies in a sidecar."""
    if content.startswith(containers.JPEG_START):
        return containers.jpeg_parts(content)[0]
    if content.startswith(containers.PNG_START):
        return [data for kind, data in containers.png_chunks(content) if kind in PNG_PICTURE]
    if containers.is_webp(content):
        return [data for kind, data in containers.webp_chunks(content) if kind in WEBP_PICTURE]
    if containers.is_heif(content):
        return list(containers.heif_image_items(content))
    return _tiff_strips(content) if suffix in (".tif", ".tiff") else []


def _tiff_strips(content: bytes) -> list[bytes]:
    with contextlib.suppress(Exception), Image.open(io.BytesIO(content), formats=["TIFF"]) as image:
        tags = image.tag_v2  # type: ignore[attr-defined]
        starts = tags.get(TiffImagePlugin.STRIPOFFSETS) or tags[TiffImagePlugin.TILEOFFSETS]
        lengths = tags.get(TiffImagePlugin.STRIPBYTECOUNTS) or tags[TiffImagePlugin.TILEBYTECOUNTS]
        return [content[start : start + length] for start, length in zip(starts, lengths, strict=True)]
    return []


def _digest_of(parts: Iterable[bytes | memoryview]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part)
    return hasher.hexdigest()[:16]
