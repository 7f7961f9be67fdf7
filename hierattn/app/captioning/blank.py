"""A picture of one colour. A model would invent a scene for it, so it is called what it is."""

import colorsys

import numpy as np

from hierattn.data.images.pixels import shrink

#: How far a channel's values may spread, out of 255, once the picture is shrunk. That allows for a sensor's noise.
SPREAD, SHRUNK_SIDE = 8, 480
#: Each colour with the hue, in degrees, at which it ends.
HUES = {"red": 15, "orange": 45, "yellow": 70, "green": 165, "cyan": 195, "blue": 260, "purple": 310, "pink": 345}


def caption_if_blank(pixels: np.ndarray) -> str | None:
    values = shrink(pixels, SHRUNK_SIDE).reshape(-1, 3)
    if np.ptp(values, axis=0).max() > SPREAD:
        return None
    return f"A plain {_colour_name(*values.mean(0) / 255)} picture."


def _colour_name(red: float, green: float, blue: float) -> str:
    hue, saturation, value = colorsys.rgb_to_hsv(red, green, blue)
    if value < 0.12:
        return "black"
    if saturation < 0.12:
        return "white" if value > 0.92 else "grey"
    name = next((name for name, end in HUES.items() if 360 * hue < end), "red")
    if name == "orange" and value < 0.7:
        return "brown"
    return "pink" if name == "red" and saturation < 0.45 and value > 0.7 else name
