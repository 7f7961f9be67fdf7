"""From a file to a Pillow image, as an image viewer would show it."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, PngImagePlugin

from hierattn.errors import TooLarge, UserError
from hierattn.images.finding import RAW_SUFFIXES, register_formats

#: JPEG's own limit. Resizing a longer line of pixels would take gigabytes.
MAX_SIDE = 65_535
NEEDS_EXTRA = 'needs the formats extra; in the folder that you installed from, run pip install ".[formats]"'
END_OF_JPEG, FILLER = b"\xff\xd9", b"\x55" * 64

register_formats()
# Image generators store whole workflows in a PNG's text. Pillow's limit on all of a file's text still holds.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


def check_size(width: int, height: int, limit: int) -> None:
    if width * height > limit:
        raise TooLarge(f"{width} x {height} is over the limit of {limit:,} pixels")
    if max(width, height) > MAX_SIDE:
        raise TooLarge(f"{width} x {height} is over the limit of {MAX_SIDE:,} pixels on a side")


@contextlib.contextmanager
def opened(source: str | Path | io.BytesIO, limit: int, at_least: int | None = None) -> Iterator[Image.Image]:
    """The size is checked from the header, before anything is decoded."""
    suffix = "" if isinstance(source, io.BytesIO) else Path(source).suffix.lower()
    if suffix in RAW_SUFFIXES:
        yield _develop(Path(str(source)), limit)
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


def _develop(path: Path, limit: int) -> Image.Image:
    """A camera's raw file, upright and with the camera's white balance."""
    try:
        import rawpy
    except ImportError:
        raise UserError(f"a raw file {NEEDS_EXTRA}") from None
    with path.open("rb") as stream, rawpy.imread(stream) as raw:
        check_size(raw.sizes.raw_width, raw.sizes.raw_height, limit)
        return Image.fromarray(raw.postprocess(use_camera_wb=True))
