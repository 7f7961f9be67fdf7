"""The one image loader, for training and for inference."""

import contextlib
import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from hierattn.data.images.colours import to_srgb
from hierattn.data.images.opening import check_size, is_raw, opened, opened_raw
from hierattn.system.errors import TooLarge, UserError

MAX_PIXELS = 120_000_000
Picture = str | Path | Image.Image | np.ndarray | io.BytesIO
#: What makes a picture upright, for each value of its EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def name_of(source: Picture) -> str:
    return str(source) if isinstance(source, str | Path) else "the picture"


def load_image(source: Picture, max_pixels: int | None = None, at_least: int | None = None) -> np.ndarray:
    """The upright picture as `[height, width, 3]` uint8 in sRGB.

    With `at_least`, a JPEG may come smaller, down to that many pixels on a side, which is much quicker.
    """
    name, limit = name_of(source), max_pixels or MAX_PIXELS
    try:
        if isinstance(source, np.ndarray):
            source = _from_array(source)
        if isinstance(source, Image.Image):
            check_size(source.width, source.height, limit)
            return _upright_rgb(source)
        with opened(source, limit, at_least) as image:
            return _upright_rgb(image)
    except UserError as error:
        raise type(error)(f"{name}: {error}") from None
    except Image.DecompressionBombError:
        raise TooLarge(f"{name}: more than the limit of {limit:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{name}: not an image in a format that we can read") from None
    except Exception as error:  # Each of Pillow's decoders has errors of its own for a damaged file.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise UserError(f"{name}: {cause}") from None


def pixel_count(source: Picture) -> int:
    """The number of pixels that the file's header states, or 0 if it has no readable header."""
    try:
        if isinstance(source, np.ndarray):
            return source.shape[0] * source.shape[1]
        if isinstance(source, Image.Image):
            return source.width * source.height
        if isinstance(source, io.BytesIO) and is_raw(source):
            with opened_raw(source) as raw:
                return raw.sizes.raw_width * raw.sizes.raw_height
        with Image.open(source) as image:
            return image.width * image.height
    except Image.DecompressionBombError:
        return MAX_PIXELS + 1
    except Exception:
        return 0


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"an array must be [height, width] or [height, width, 3 or 4], not {array.shape}")
    if array.dtype != np.uint8:
        top = 1 if array.dtype.kind in "fb" else 65535 if array.dtype == np.uint16 else 255
        if not (array.min() >= 0 and array.max() <= top):
            raise ValueError(f"{array.dtype} pixels must lie between 0 and {top}")
        array = np.rint(array * np.float32(255 / top)).astype(np.uint8)
    return Image.fromarray(array)


def _upright_rgb(image: Image.Image) -> np.ndarray:
    if image.format == "EPS":  # Decoding it would run the file as a PostScript program.
        raise UserError("EPS files are programs and are not run; convert it to PNG")
    image.load()
    turn = None
    with contextlib.suppress(Exception):  # Damaged EXIF data fails in many ways, and viewers show the picture as it is.
        turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    image = to_srgb(image)
    return np.asarray(image if turn is None else image.transpose(turn))


def shrink(pixels: np.ndarray, size: int) -> np.ndarray:
    image = Image.fromarray(pixels)
    image.thumbnail((size, size))
    return np.asarray(image)


def thumbnail(pixels: np.ndarray, size: int = 256) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(shrink(pixels, size)).save(buffer, "JPEG", quality=85)
    return buffer.getvalue()


def from_thumbnail(data: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
