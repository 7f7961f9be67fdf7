"""A picture cut into tiles, as transformers' `Idefics3ImageProcessor` cuts it."""

import math

import numpy as np
from PIL import Image

from hierattn.app.pretrained.base import Tiles


def cut_into_tiles(pixels: np.ndarray, side: int, across: int) -> Tiles:
    """`across` tiles of `side` pixels span the longer side. A small picture is enlarged to fill them."""
    height, width = pixels.shape[:2]
    is_wide, longer = width >= height, side * across
    shorter = int(longer / (width / height) if is_wide else longer * (width / height))
    shorter = max(shorter + shorter % 2, 1)
    # The processor resizes twice: first in proportion, and then up to a whole number of tiles.
    rounded = math.ceil(shorter / side) * side
    image = Image.fromarray(pixels)
    for size in (shorter, rounded):
        image = image.resize((longer, size) if is_wide else (size, longer), Image.Resampling.LANCZOS)
    rows, columns, large = image.height // side, image.width // side, np.asarray(image)
    squares = [square for strip in np.split(large, rows) for square in np.split(strip, columns, 1)]
    return Tiles([*squares, np.asarray(image.resize((side, side), Image.Resampling.LANCZOS))], rows, columns)
