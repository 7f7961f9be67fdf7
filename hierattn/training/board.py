"""Writing to TensorBoard."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from PIL import Image

from hierattn.plots.attention import png


class Board:
    def __init__(self, folder: Path | None) -> None:
        """With no folder it writes nothing, as on every worker but the chief."""
        self.writer = tf.summary.create_file_writer(str(folder)) if folder else tf.summary.create_noop_writer()

    def scalars(self, prefix: str, values: Mapping[str, float | None], step: int) -> None:
        with self.writer.as_default():
            for name, value in values.items():
                if value is not None:
                    tf.summary.scalar(f"{prefix}/{name}", value, step)

    def lines(self, tag: str, lines: Sequence[str], step: int) -> None:
        with self.writer.as_default():  # Indented, so that Markdown leaves the captions as they are.
            tf.summary.text(tag, "\n".join(f"    {line}" for line in lines), step)

    def figure(self, tag: str, figure: Figure, step: int) -> None:
        with self.writer.as_default():
            tf.summary.image(tag, np.asarray(Image.open(io.BytesIO(png(figure))).convert("RGB"))[None], step)

    def flush(self) -> None:
        self.writer.flush()
