"""Learning curves, with a band over seeds."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from hierattn.plots.fonts import choose_fonts

STYLES = ("-", "--", ":")


class Panel(NamedTuple):
    title: str
    score: str
    #: For each label, its steps and each seed's scores at them.
    curves: Mapping[str, tuple[Sequence[int], Sequence[Sequence[float]]]]


def learning_curves(panels: Sequence[Panel]) -> Figure:
    """A line is the mean over seeds, and its band is one standard deviation either way."""
    figure = Figure(figsize=(7.5, 3.8 * len(panels)), layout="constrained")
    for axes, panel in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        lines = []
        for number, (steps, seeds) in enumerate(panel.curves.values()):
            mean = np.mean(seeds, 0)
            lines += axes.plot(steps, mean, marker=".", linestyle=STYLES[number // 10 % len(STYLES)])
            if len(seeds) > 1:
                deviation = np.std(seeds, 0, ddof=1)
                axes.fill_between(
                    steps, mean - deviation, mean + deviation, color=lines[-1].get_color(), alpha=0.2, lw=0
                )
        axes.set_title(panel.title, parse_math=False, fontsize="medium")
        axes.set_ylabel(f"validation {panel.score}", parse_math=False)
        axes.set_xlabel("the captioner's steps")
        # A label that began with an underscore would be left out.
        labels = [f" {label}" for label in panel.curves]
        legend = axes.legend(lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def saved(figure: Figure, kind: str) -> bytes:
    """The same figure always gives the same bytes. A PDF has the TrueType fonts that publishers ask for."""
    buffer = io.BytesIO()
    choose_fonts(figure)
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(buffer, format=kind, dpi=150, metadata={"CreationDate": None} if kind == "pdf" else None)
    return buffer.getvalue()
