"""A picture as a network's input, without TensorFlow."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Squeeze:
    """Squeezes a picture to a square, and standardises it. An encoder that has one can run on the engine."""

    size: int
    resampling: str = "bilinear"  # Or "bicubic" or "lanczos", all with antialiasing.
    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION
    #: True if the encoder's own `preprocess` rounds the resized picture to bytes.
    rounded: bool = False

    def __call__(self, pixels: np.ndarray, exact: bool = False) -> np.ndarray:
        """With `exact` it resizes in float32, as TensorFlow does. Bytes are quicker, and as fine as bfloat16."""
        size, method = (self.size, self.size), Image.Resampling[self.resampling.upper()]
        if exact:
            planes = (Image.fromarray(pixels[..., channel]).convert("F") for channel in range(3))
            resized = np.stack([np.asarray(plane.resize(size, method)) for plane in planes], 2)
            resized = np.rint(resized).clip(0, 255) if self.rounded else resized
        else:
            resized = np.asarray(Image.fromarray(pixels).resize(size, method))
        # NumPy is much quicker along a whole row of pixels than along an axis of three.
        mean, deviation = (np.tile(np.array(x, np.float32), self.size) * 255 for x in (self.mean, self.deviation))
        return ((resized.reshape(self.size, -1) - mean) / deviation).reshape(resized.shape)
