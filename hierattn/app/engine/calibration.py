"""Drawn pictures with a photograph's range of colours, edges and textures, on which int8 is calibrated."""

import numpy as np
from PIL import Image, ImageDraw

SIDE = 512


def calibration_pictures() -> list[np.ndarray]:
    """The first is only clouds, and the others have more and more shapes on them."""
    return [_draw(np.random.default_rng(number), shapes=12 * number) for number in range(3)]


def _draw(random: np.random.Generator, shapes: int) -> np.ndarray:
    clouds = np.zeros((SIDE, SIDE, 3))
    for cells in 2 ** np.arange(1, 9):  # Every scale has the same contrast, as in photographs.
        noise = Image.fromarray(random.standard_normal((cells, cells), np.float32))
        clouds += np.asarray(noise.resize((SIDE, SIDE), Image.Resampling.BICUBIC))[..., None] * random.normal(1, 0.4, 3)
    image = Image.fromarray((128 + 18 * clouds).clip(0, 255).astype(np.uint8))
    pen = ImageDraw.Draw(image)
    for number in range(shapes):
        corner, colour = random.integers(-50, SIDE, 2), tuple(random.choice([0, 60, 130, 200, 255], 3).tolist())
        box = [*corner.tolist(), *(corner + random.integers(5, 200, 2)).tolist()]
        (pen.ellipse if number % 2 else pen.rectangle)(box, fill=colour)
    return np.asarray(image)
