"""From a decoded image of any depth, colour profile and transparency to 8-bit sRGB."""

import contextlib
import functools
import io
import itertools

import numpy as np
from PIL import Image, ImageCms

#: Something this light, on a transparent ground, would vanish on white. It is put on black.
NEARLY_WHITE = 230
#: Sensors write 8 to 14 bits into files of 16. A picture's white is the first of these that no pixel passes.
WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)


def to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I") or image.mode == "F":
        return Image.fromarray(_to_eight_bits(np.asarray(image))).convert("RGB")
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("RGB")
    if isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        image = ImageCms.applyTransform(image, transform) or image
    image = image if image.mode == "RGB" else image.convert("RGB")
    return image if alpha is None else _on_a_ground(image, alpha)


def _to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Pillow's own conversion would clip such values, to an almost white or black picture."""
    if values.dtype.kind != "f" and 0 <= values.min() and values.max() <= WHITES[-1]:
        black, white = 0.0, float(next(white for white in WHITES if values.max() <= white))
    else:
        # Measured data marks its holes with NaN, or with a value such as -9999 or -3.4e38.
        known = values[np.isfinite(values) & (values > -9999)]
        low, high = np.percentile(known, [1, 99]) if known.size else (0, 1)
        if low >= -0.05 and 0.25 <= high <= 2:  # From 0 to 1, with some values a little above.
            black, white = 0, max(1, high)
        elif low >= 0 and 64 <= high <= 255:
            black, white = 0, 255
        else:
            black, white = (low, high) if high > low else (0, max(1, high))
    scaled = (np.nan_to_num(values.astype(np.float32), nan=black).clip(black, white) - black) * (255 / (white - black))
    return np.rint(scaled).astype(np.uint8)


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged or is for another mode, which viewers ignore too, and for sRGB itself."""
    with contextlib.suppress(ImageCms.PyCMSError, OSError):
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
        colours = np.array([list(itertools.product(range(0, 256, 51), repeat=3))], np.uint8)
        if mode != "RGB":
            return transform
        converted = np.asarray(ImageCms.applyTransform(Image.fromarray(colours), transform))
        if np.abs(converted - colours.astype(int)).max() > 2:
            return transform
    return None


def _on_a_ground(image: Image.Image, alpha: Image.Image) -> Image.Image:
    opacity = np.asarray(alpha)
    if opacity.min() == 255:
        return image
    # The mean over the visible pixels of each one's darkest channel.
    darkest = np.asarray(image).min(2)[opacity > 127]
    ground = Image.new("RGB", image.size, "black" if darkest.size and darkest.mean() >= NEARLY_WHITE else "white")
    ground.paste(image, mask=alpha)
    return ground
