"""Finds the images that show one picture, though they were resized or saved again."""

import base64
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from hierattn.data.images.pixels import load_image
from hierattn.system import cache
from hierattn.system.errors import UserError

SIDE = 16
#: How far the thumbnails of two copies may differ, out of 255: on average, and in any one value.
MEAN_DIFFERENCE, LARGEST_DIFFERENCE = 4, 40


def _thumbnail(path: Path) -> str:
    """It is empty for a file that cannot be read."""
    try:
        image = Image.fromarray(load_image(path, at_least=16 * SIDE))
    except UserError:
        return ""
    return base64.b64encode(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()).decode()


def _thumbnails(paths: Mapping[str, Path]) -> dict[str, np.ndarray]:
    """The cache keeps them by the image's digest, so each image is decoded only once."""
    notes = {content: cache.notes_beside(cache.THUMBNAILS, path) for content, path in paths.items()}
    known = {content: notes[content].get(content) for content in paths}
    new = [content for content in paths if known[content] is None]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for content, thumbnail in zip(new, pool.map(_thumbnail, [paths[content] for content in new]), strict=True):
            known[content] = thumbnail
            notes[content].put(content, thumbnail)
    return {content: np.frombuffer(base64.b64decode(known[content]), np.uint8) for content in paths if known[content]}


def group_near_copies(paths: Mapping[str, Path]) -> dict[str, str]:
    """From each image's digest to that of its group, which is the smallest in the group."""
    leader = {content: content for content in paths}
    thumbnails = _thumbnails(paths) if paths else {}
    if not thumbnails:
        return leader

    def find(content: str) -> str:
        while leader[content] != content:
            leader[content] = leader[leader[content]]
            content = leader[content]
        return content

    contents = sorted(thumbnails, key=lambda content: thumbnails[content].sum())
    values = np.array([thumbnails[content] for content in contents], np.int16)
    # Copies agree in their mean, and in the means of their quarters. These quickly rule out most pairs.
    means = values.mean(1)
    quarters = values.reshape(-1, 2, SIDE // 2, 2, SIDE // 2, 3).mean((2, 4), np.float32).reshape(-1, 12)
    for first, end in enumerate(np.searchsorted(means, means + MEAN_DIFFERENCE / 2, "right")):
        others = first + 1 + np.flatnonzero(abs(quarters[first + 1 : end] - quarters[first]).max(1) <= MEAN_DIFFERENCE)
        differences = abs(values[others] - values[first])
        for other in others[(differences.mean(1) <= MEAN_DIFFERENCE) & (differences.max(1) <= LARGEST_DIFFERENCE)]:
            smaller, larger = sorted((find(contents[first]), find(contents[other])))
            leader[larger] = smaller
    return {content: find(content) for content in paths}
