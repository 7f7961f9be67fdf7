"""Where a grid of regions lies on its photograph."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hierattn.data.encoders.settings import RESNET152_SPAN
from hierattn.data.text.vocabulary import Vocabulary


def grid_side(regions: int) -> int | None:
    """The number of cells on a side, or None if the regions cannot be a square grid."""
    side = math.isqrt(regions)
    return side if side > 0 and side * side == regions else None


def grid_view(encoders: Mapping[str, Mapping[str, Any]], photo: np.ndarray) -> tuple[float, ...]:
    """ResNet-152 sees a central square. The others see everything."""
    if encoders.get("global", {}).get("kind") != "resnet152":
        return 0, 0, 1, 1
    span = RESNET152_SPAN[encoders["global"].get("preprocessing", 1)]
    height, width = (float(span) * min(photo.shape[:2]) / size for size in photo.shape[:2])
    return 0.5 - width / 2, 0.5 - height / 2, 0.5 + width / 2, 0.5 + height / 2


def by_word(vocabulary: Vocabulary, output: dict[str, np.ndarray]) -> tuple[list[str], dict[str, np.ndarray]]:
    """A caption's words, and the attention of each: the mean over its tokens."""
    words, groups = zip(*vocabulary.group(output["tokens"].tolist()), strict=True)
    attention = {name: x for name, x in output.items() if name.endswith(("_attention", "sentinel"))}
    return list(words), {name: np.array([x[places].mean(0) for places in groups]) for name, x in attention.items()}
