"""The one image loader, for training and for inference."""

import io
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from hierattn.errors import TooLarge, UserError

MAX_PIXELS = 120_000_000
Picture = str | Path | Image.Image | np.ndarray | io.BytesIO

pillow_heif.register_heif_opener()


def load_image(source: Picture, max_pixels: int | None = None) -> np.ndarray:
    """The upright picture as `[height, width, 3]` uint8, with transparency on white."""
    name, limit = str(source) if isinstance(source, str | Path) else "the picture", max_pixels or MAX_PIXELS
    try:
        if isinstance(source, np.ndarray):
            return _to_rgb(_from_array(source), name, limit)
        if isinstance(source, Image.Image):
            return _to_rgb(source, name, limit)
        with Image.open(source) as image:
            return _to_rgb(image, name, limit)
    except UserError:
        raise
    except Image.DecompressionBombError:
        raise TooLarge(f"{name}: more than the limit of {limit:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{name}: not an image that Pillow can open") from None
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


def _to_rgb(image: Image.Image, name: str, limit: int) -> np.ndarray:
    if image.width * image.height > limit:
        raise TooLarge(f"{name}: {image.width} x {image.height} is over the limit of {limit:,} pixels")
    if image.format == "EPS":  # Decoding it would run the file as a PostScript program.
        raise UserError(f"{name}: EPS files are programs and are not run; convert it to PNG")
    image.load()
    # Without an orientation, transposing would only copy the pixels.
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit values to white.
        values = np.asarray(image)
        sixteen_bit = image.mode != "I" or values.max() > 255
        image = _from_array(values.clip(0, 65535).astype(np.uint16 if sixteen_bit else np.uint8))
    elif image.mode == "F" and np.asarray(image).max() <= 1:
        image = _from_array(np.asarray(image).clip(0, 1))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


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
