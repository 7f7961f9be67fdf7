"""Where the model looks: Yan et al.'s figs. 6 and 7, and Dognin et al.'s sentinel and co-attention."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

TOP_BOXES = 10
PANEL = 1.9  # Inches.


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()


def grid_side(regions: int) -> int | None:
    """None unless the regions can be a square grid."""
    side = math.isqrt(regions)
    return side if side > 0 and side * side == regions else None


def _show(axes: Axes, photo: np.ndarray, title: str) -> None:
    axes.imshow(photo, extent=(0, 1, 1, 0), aspect=photo.shape[0] / photo.shape[1])
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set_axis_off()


def _heat(axes: Axes, photo: np.ndarray, weights: np.ndarray, view: tuple[float, ...], title: str) -> None:
    """Red by weight, over a grey photograph. Even attention is a faint tint."""
    _show(axes, photo.mean(2, keepdims=True).repeat(3, 2).astype(np.uint8) // 4 * 3 + 40, title)
    side = math.isqrt(len(weights))
    strength = (weights / max(weights.max(), 4 / len(weights))).reshape(side, side).astype(np.float32)
    smooth = np.asarray(Image.fromarray(strength).resize((96, 96), Image.Resampling.BICUBIC)).clip(0, 1)
    tint = np.dstack([np.ones_like(smooth), 0 * smooth, 0 * smooth, 0.75 * smooth])
    axes.imshow(tint, extent=(view[0], view[2], view[3], view[1]), aspect=axes.get_aspect())
    axes.set(xlim=(0, 1), ylim=(1, 0))


def _layout(panels: int, photo: np.ndarray) -> tuple[int, int, float]:
    """Rows, columns, and a row's height with its title."""
    columns = min(6, panels)
    return math.ceil(panels / columns), columns, PANEL * min(max(photo.shape[0] / photo.shape[1], 0.3), 1.5) + 0.5


def word_maps(
    photo: np.ndarray, words: Sequence[str], attention: np.ndarray, view: tuple[float, ...], sentinel: np.ndarray | None
) -> Figure:
    """`view` is the part of the photograph that the grid covers: left, top, right, bottom."""
    rows, columns, height = _layout(len(words) + 1, photo)
    figure = Figure(figsize=(PANEL * columns, height * rows))
    figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.45 / (height * rows), 0.05, 0.45 / (height - 0.5))
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(words) + 1)]
    _show(panels[0], photo, "")
    for step, (axes, word) in enumerate(zip(panels[1:], words, strict=True)):
        _heat(
            axes, photo, attention[step], view, word if sentinel is None else f"{word}\nsentinel {sentinel[step]:.0%}"
        )
    return figure


def _box(axes: Axes, box: np.ndarray, label: str, strength: float) -> None:
    left, top, right, bottom = box
    axes.add_patch(
        Rectangle((left, top), right - left, bottom - top, fill=False, color="blue", lw=0.4 + 2.2 * strength)
    )
    backing = {"facecolor": "blue", "pad": 1, "lw": 0}
    x, y = min(left, 0.82), top
    line = 0.14 / (axes.get_position().height * axes.figure.bbox.height / axes.figure.dpi)  # A label's height.
    while any(abs(x - u) < 2.5 * line and abs(y - v) < 0.99 * line for u, v in (t.get_position() for t in axes.texts)):
        y += line  # Boxes often coincide, so stack their labels.
    axes.text(x, y, label, parse_math=False, color="white", fontsize=7, va="top", bbox=backing)


def object_weights(photo: np.ndarray, words: Sequence[str], attention: np.ndarray, boxes: np.ndarray) -> Figure:
    """The ten best detections with their mean weights; then, for each word, the boxes that it weighs most."""
    boxes = boxes[: attention.shape[1]]
    real = [index for index, box in enumerate(boxes) if box.any()]
    rows, columns, height = _layout(len(words), photo)
    figure = Figure(figsize=(PANEL * columns + 5, max(height * rows, 4.5)))
    overview, detail = figure.subfigures(1, 2, squeeze=False, width_ratios=[5, PANEL * columns])[0]
    axes = overview.add_axes((0.02, 0.02, 0.96, 0.84))
    _show(axes, photo, textwrap.fill(" ".join(words), 60) + "\n(top boxes, mean weight)")
    mean = attention.mean(0)
    for index in sorted(real[:TOP_BOXES], key=lambda index: -mean[index]):
        _box(axes, boxes[index], f"{mean[index]:.2f}", mean[index] / mean.max())
    detail.subplots_adjust(0.01, 0.02, 0.99, 0.93, 0.05, 0.25)
    for step, word in enumerate(words):
        axes = detail.add_subplot(rows, columns, step + 1)
        _show(axes, photo, word)
        for index in sorted(real, key=lambda index: -attention[step, index])[:3]:
            weight = attention[step, index]
            if weight >= 0.25 * attention[step].max():
                _box(axes, boxes[index], f"{weight:.2f}", weight)
    return figure


def co_attention(
    photo: np.ndarray, words: Sequence[str], attention: Mapping[str, np.ndarray], view: tuple[float, ...], score: float
) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    regions, bars = figure.subplots(1, 2, width_ratios=[1, 2])
    _heat(regions, photo, attention["regions"], view, "weight on each region")
    bars.bar(range(len(words)), attention["words"][: len(words)], color="firebrick")
    bars.set_xticks(range(len(words)), words, rotation=60, ha="right", parse_math=False)
    bars.set_title(f"weight on each word (D = {score:.2f})", fontsize=10)
    return figure


def attention_figures(
    photo: np.ndarray,
    words: Sequence[str],
    output: Mapping[str, np.ndarray],
    boxes: np.ndarray | None,
    view: tuple[float, ...],
) -> dict[str, Figure]:
    """Whichever pictures the captioner's `output` and the records allow. `words` includes END."""
    figures = {}
    if "global_attention" in output and grid_side(output["global_attention"].shape[1]):
        figures["global_attention"] = word_maps(photo, words, output["global_attention"], view, output.get("sentinel"))
    if "local_attention" in output and boxes is not None and len(boxes):
        figures["local_attention"] = object_weights(photo, words, output["local_attention"], boxes)
    return figures


def grid_view(encoders: Mapping[str, Mapping[str, object]], photo: np.ndarray) -> tuple[float, ...]:
    """ResNet-152 sees a centre crop, 224 of the shorter side's 256 pixels. The others see everything."""
    if encoders.get("global", {}).get("kind") != "resnet152":
        return 0, 0, 1, 1
    height, width = (224 / 256 * min(photo.shape[:2]) / size for size in photo.shape[:2])
    return 0.5 - width / 2, 0.5 - height / 2, 0.5 + width / 2, 0.5 + height / 2


def detections(images: Sequence[tuple[np.ndarray, np.ndarray, Sequence[str]]]) -> Figure:
    """Each photograph with its boxes and their labels."""
    figure = Figure(figsize=(3.5 * max(len(images), 1), 3.6), layout="constrained")
    for index, (photo, boxes, labels) in enumerate(images, 1):
        axes = figure.add_subplot(1, len(images), index)
        _show(axes, photo, "")
        for box, label in zip(boxes, labels, strict=True):
            _box(axes, box, label, 0.5)
    return figure
