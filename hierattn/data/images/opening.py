"""From a file to a Pillow image, as an image viewer would show it."""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from hierattn.data.images.finding import RAW_SUFFIXES, register_formats
from hierattn.system.errors import TooLarge, UserError

#: JPEG's own limit. Resizing a longer line of pixels would take gigabytes.
MAX_SIDE = 65_535
NEEDS_EXTRA = 'needs the formats extra; in the folder that you installed from, run pip install ".[formats]"'
END_OF_JPEG, FILLER = b"\xff\xd9", b"\x55" * 64
#: How raw files of Olympus, Panasonic, Fujifilm and Canon begin. The others are TIFF files.
RAW_START = re.compile(rb"IIRO|IIRS|MMOR|IIU\0|FUJIFILM|.{4}ftypcrx |II\*\0.{4}CR|.{6}HEAPCCDR", re.DOTALL)
COLOUR_MOSAIC = 32803

register_formats()
# Image generators store whole workflows in a PNG's text. Pillow's limit on all of a file's text still holds.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def check_size(width: int, height: int, limit: int) -> None:
    if width * height > limit:
        raise TooLarge(f"{width} x {height} is over the limit of {limit:,} pixels")
    if max(width, height) > MAX_SIDE:
        raise TooLarge(f"{width} x {height} is over the limit of {MAX_SIDE:,} pixels on a side")


def is_raw(source: str | Path | io.BytesIO) -> bool:
    """An upload has no name, so its first bytes decide. Pillow would open many raw files as their tiny thumbnails."""
    if not isinstance(source, io.BytesIO):
        return Path(source).suffix.lower() in RAW_SUFFIXES
    start = bytes(source.getbuffer()[:16])
    if RAW_START.match(start):
        return True
    with contextlib.suppress(Exception):  # A damaged TIFF file fails in many ways, and opening it will name the fault.
        tags = TiffImagePlugin.ImageFileDirectory_v2(start[:8])
        source.seek(tags.next)
        tags.load(source)
        has_mosaic = tags.get(ExifTags.Base.PhotometricInterpretation) == COLOUR_MOSAIC
        begins_with_thumbnail = ExifTags.Base.SubIFDs in tags and tags.get(ExifTags.Base.NewSubfileType) == 1
        return has_mosaic or begins_with_thumbnail or ExifTags.Base.DNGVersion in tags
    return False


@contextlib.contextmanager
def opened_raw(source: str | Path | io.BytesIO) -> Iterator[Any]:
    """The file as rawpy reads it, with only its header decoded."""
    try:
        import rawpy
    except ImportError:
        raise UserError(f"a raw file {NEEDS_EXTRA}") from None
    content = source.getvalue() if isinstance(source, io.BytesIO) else Path(source).read_bytes()
    with rawpy.imread(io.BytesIO(content)) as raw:
        yield raw


@contextlib.contextmanager
def opened(source: str | Path | io.BytesIO, limit: int, at_least: int | None = None) -> Iterator[Image.Image]:
    """The size is checked from the header, before anything is decoded."""
    suffix = "" if isinstance(source, io.BytesIO) else Path(source).suffix.lower()
    if is_raw(source):
        yield _develop(source, limit)
        return
    if suffix == ".jxl" and suffix not in Image.registered_extensions():
        raise UserError(f"JPEG XL {NEEDS_EXTRA}")
    with Image.open(source) as image:
        check_size(image.width, image.height, limit)
        if at_least:
            image.draft(None, (at_least, at_least))
        if image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
            # An animation often begins with a blank frame. Every frame before the chosen one is decoded too.
            image.seek(min(image.n_frames // 2, limit // (image.width * image.height) - 1))  # type: ignore[attr-defined]
        yield _loaded_jpeg(image, source) if image.format in ("JPEG", "MPO") else image


def _loaded_jpeg(image: Image.Image, source: str | Path | io.BytesIO) -> Image.Image:
    try:
        image.load()
    except OSError:
        # If the file lacks only its end marker, then what we put before that marker cannot change any pixel.
        content = source.getvalue() if isinstance(source, io.BytesIO) else Path(source).read_bytes()
        first, second = (Image.open(io.BytesIO(content + filler + END_OF_JPEG)) for filler in (b"", FILLER))
        if first.tobytes() != second.tobytes():
            raise
        return first
    return image


def _develop(source: str | Path | io.BytesIO, limit: int) -> Image.Image:
    """A camera's raw file, upright and with the camera's white balance."""
    with opened_raw(source) as raw:
        check_size(raw.sizes.raw_width, raw.sizes.raw_height, limit)
        return Image.fromarray(raw.postprocess(use_camera_wb=True))
