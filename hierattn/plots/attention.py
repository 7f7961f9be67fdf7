"""Where the model looks: Yan et al.'s figs. 6 and 7, and Dognin et al.'s sentinel and co-attention."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import TABLEAU_COLORS, LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from hierattn.plots.fonts import choose_fonts
from hierattn.plots.views import grid_side

TOP_BOXES = 10
PANEL, SCALE = 1.9, 0.8  # Inches: a panel's width, and that of the colour scale with its labels.
TINT = LinearSegmentedColormap.from_list("tint", [(1, 0, 0, 0), (1, 0, 0, 0.8)])
COLOURS = list(TABLEAU_COLORS)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    choose_fonts(figure)
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()


def _show(axes: Axes, photo: np.ndarray, title: str) -> None:
    axes.imshow(photo, extent=(0, 1, 1, 0), aspect=photo.shape[0] / photo.shape[1])
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set_axis_off()


def _scale(attention: np.ndarray) -> ScalarMappable:
    """One colour scale for all of a figure's panels.

    Even attention is a faint tint, and a root keeps weaker peaks visible.
    """
    return ScalarMappable(PowerNorm(0.75, 0, max(attention.max(), 4 / attention.shape[-1])), TINT)


def _heat(
    axes: Axes, photo: np.ndarray, weights: np.ndarray, scale: ScalarMappable, view: tuple[float, ...], title: str
) -> None:
    """Draws the attention in red over a grey copy of the photograph."""
    _show(axes, photo.mean(2, keepdims=True).repeat(3, 2).astype(np.uint8) // 4 * 3 + 40, title)
    grid = weights.reshape(math.isqrt(len(weights)), -1).astype(np.float32)
    smooth = np.asarray(Image.fromarray(grid).resize((96, 96), Image.Resampling.BICUBIC)).clip(0)
    axes.imshow(scale.to_rgba(smooth), extent=(view[0], view[2], view[3], view[1]), aspect=axes.get_aspect())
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
    width, top, scale = PANEL * columns + SCALE, 1 - 0.45 / (height * rows), _scale(attention)
    figure = Figure(figsize=(width, height * rows))
    figure.subplots_adjust(0.01, 0.01, 1 - (SCALE + 0.05) / width, top, 0.05, 0.45 / (height - 0.5))
    bar = figure.add_axes((1 - (SCALE - 0.05) / width, top - 0.7 / rows, 0.12 / width, 0.7 / rows))
    figure.colorbar(scale, bar).set_label("attention on a cell", fontsize=8)
    bar.tick_params(labelsize=8)
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(words) + 1)]
    _show(panels[0], photo, "")
    for step, (axes, word) in enumerate(zip(panels[1:], words, strict=True)):
        title = word if sentinel is None else f"{word}\nsentinel {sentinel[step]:.0%}"
        _heat(axes, photo, attention[step], scale, view, title)
    return figure


def _box(axes: Axes, box: np.ndarray, label: str, strength: float, number: int) -> None:
    """Its label has its colour, and takes the free place that is nearest to its top left corner."""
    (left, top, right, bottom), colour = box, COLOURS[number % len(COLOURS)]
    axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=colour, lw=0.8 + 2 * strength))
    axes.apply_aspect()
    points = np.array([axes.bbox.width, axes.bbox.height]) * 72 / axes.figure.dpi

    def size(text: str) -> np.ndarray:
        return np.array([4.6 * len(text) + 3, 10.5]) / points

    steps = (np.linspace(0, max(1 - extent, 0), 60) for extent in size(label))
    places = np.stack(np.meshgrid(*steps), -1).reshape(-1, 2)
    cost = np.hypot(*((places - (left, top)) * points).T)
    for other in axes.texts:
        start = np.array(other.get_position())
        cost += 1e6 * ((places < start + size(other.get_text())) & (start < places + size(label))).all(1)
    if cost.min() < 1e6:  # A sliver of a picture has no room for all of them.
        x, y = places[cost.argmin()]
        backing = {"facecolor": colour, "pad": 1, "lw": 0}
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
        _box(axes, boxes[index], f"{mean[index]:.2f}", mean[index] / mean.max(), index)
    detail.subplots_adjust(0.01, 0.02, 0.99, 0.93, 0.05, 0.25)
    for step, word in enumerate(words):
        axes = detail.add_subplot(rows, columns, step + 1)
        _show(axes, photo, word)
        for index in sorted(real, key=lambda index: -attention[step, index])[:3]:
            weight = attention[step, index]
            if weight >= 0.25 * attention[step].max():
                _box(axes, boxes[index], f"{weight:.2f}", weight, index)
    return figure


def co_attention(
    photo: np.ndarray, words: Sequence[str], attention: Mapping[str, np.ndarray], view: tuple[float, ...], score: float
) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    regions, bars = figure.subplots(1, 2, width_ratios=[1, 2])
    _heat(regions, photo, attention["regions"], scale := _scale(attention["regions"]), view, "weight on each region")
    figure.colorbar(scale, ax=regions, shrink=0.7)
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


def detections(images: Sequence[tuple[np.ndarray, np.ndarray, Sequence[str]]]) -> Figure:
    """Each photograph with its boxes and their labels."""
    figure = Figure(figsize=(3.5 * max(len(images), 1), 3.6), layout="constrained")
    for index, (photo, boxes, labels) in enumerate(images, 1):
        axes = figure.add_subplot(1, len(images), index)
        _show(axes, photo, "")
        for number, (box, label) in enumerate(zip(boxes, labels, strict=True)):
            _box(axes, box, label, 0.5, number)
    return figure
