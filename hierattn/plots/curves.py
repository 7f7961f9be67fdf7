"""Learning curves, with a band over seeds."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hierattn.plots.fonts import choose_fonts

STYLES = ("-", "--", ":")


class Panel(NamedTuple):
    title: str
    score: str
    #: For each label, its steps and each seed's scores at them.
    curves: Mapping[str, tuple[Sequence[int], Sequence[Sequence[float]]]]


def _draw(axes: Axes, panel: Panel, labels: Sequence[str]) -> dict[str, Line2D]:
    """A line is the mean over seeds, and its band is one standard deviation either way. `labels` orders the colours."""
    lines = {}
    for label, (steps, seeds) in panel.curves.items():
        number, mean = labels.index(label), np.mean(seeds, 0)
        colour, style = f"C{number}", STYLES[number // 10 % len(STYLES)]
        (lines[label],) = axes.plot(steps, mean, marker=".", color=colour, linestyle=style)
        if len(seeds) > 1:
            deviation = np.std(seeds, 0, ddof=1)
            axes.fill_between(steps, mean - deviation, mean + deviation, color=colour, alpha=0.2, lw=0)
    axes.set_title(panel.title, parse_math=False, fontsize="medium")
    axes.set_ylabel(f"validation {panel.score}", parse_math=False)
    axes.set_xlabel("the captioner's steps")
    return lines


def _legend(owner: Axes | Figure, lines: Mapping[str, Line2D], **place: Any) -> None:
    labels = [f" {label}" for label in lines]  # A label that began with an underscore would be left out.
    for text in owner.legend(list(lines.values()), labels, frameon=False, fontsize="small", **place).get_texts():
        text.set_parse_math(False)


def learning_curves(panels: Sequence[Panel]) -> Figure:
    """One panel above another, each with its own legend."""
    figure = Figure(figsize=(7.5, 3.8 * len(panels)), layout="constrained")
    for axes, panel in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        _legend(axes, _draw(axes, panel, list(panel.curves)), loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def side_by_side(panels: Sequence[Panel]) -> Figure:
    """Several scores of the same runs, with one legend."""
    figure = Figure(figsize=(4 * len(panels), 3.8), layout="constrained")
    labels = list(dict.fromkeys(label for panel in panels for label in panel.curves))
    lines: dict[str, Line2D] = {}
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        lines |= _draw(axes, panel, labels)
    _legend(figure, lines, loc="outside lower center", ncols=3)
    return figure


def saved(figure: Figure, kind: str) -> bytes:
    """The same figure always gives the same bytes. A PDF has the TrueType fonts that publishers ask for."""
    buffer = io.BytesIO()
    choose_fonts(figure)
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(buffer, format=kind, dpi=150, metadata={"CreationDate": None} if kind == "pdf" else None)
    return buffer.getvalue()
