"""Where a grid of regions lies on its photograph."""

import math
from collections.abc import Mapping

import numpy as np


def grid_side(regions: int) -> int | None:
    """None unless the regions can be a square grid."""
    side = math.isqrt(regions)
    return side if side > 0 and side * side == regions else None


def grid_view(encoders: Mapping[str, Mapping[str, object]], photo: np.ndarray) -> tuple[float, ...]:
    """ResNet-152 sees a centre crop, 224 of the shorter side's 256 pixels. The others see everything."""
    if encoders.get("global", {}).get("kind") != "resnet152":
        return 0, 0, 1, 1
    height, width = (224 / 256 * min(photo.shape[:2]) / size for size in photo.shape[:2])
    return 0.5 - width / 2, 0.5 - height / 2, 0.5 + width / 2, 0.5 + height / 2
