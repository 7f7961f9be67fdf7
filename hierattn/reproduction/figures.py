"""The papers' figures, from whichever runs have finished."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierattn.images.pixels import from_thumbnail
from hierattn.inference.decoder import Decoder
from hierattn.plots.attention import attention_figures, png
from hierattn.plots.views import grid_view
from hierattn.records.batches import in_order
from hierattn.reproduction.diagnostics import SCORES
from hierattn.runs.data import own_records
from hierattn.runs.restoring import load_captioner
from hierattn.runs.run import Run
from hierattn.training.loop import GRADIENT_NORMS

CONTROLLED = {
    "hier_pg": "global-local reward",
    "hier_pg_baseline": "with a baseline",
    "hier_pg_constant": "constant reward",
    "hier_mle_longer": "further MLE",
}
ADVERSARIAL = {
    "gan1_scst_coatt": "SCST",
    "gan5_gumbel_soft": "Gumbel soft",
    "gan6_gumbel_st": "Gumbel ST",
    "gan7_gumbel_st_fm": "Gumbel ST + FM",
}


def write_figures(runs: Mapping[str, Run], out: Path) -> None:
    figures = {"yan_fig5": _policy_gradient(runs), **dict(_examples(runs["hier_pg"]))} if "hier_pg" in runs else {}
    if present := {label: runs[name] for name, label in ADVERSARIAL.items() if name in runs}:
        figures |= {"dognin_fig4": _discriminator_scores(present), "dognin_fig5": _gradient_norms(present)}
    for name, figure in figures.items():
        (out / f"{name}.png").write_bytes(png(figure))


def _curve(run: Run, phase: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    points = run.result(phase)["training"]
    return np.array([point["step"] for point in points]), np.array([point[name] for point in points])


def _panels(count: int, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(4 * count, 3.2), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False, sharey=sharey)[0])


def _legend(figure: Figure, axes: Axes) -> None:
    """Below the panels, where it hides no curve."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)


def _policy_gradient(runs: Mapping[str, Run]) -> Figure:
    """The paper draws the generator's loss alone, which a falling reward lowers too."""
    figure, (*panels, scores) = _panels(4)
    curves = (("discriminator", "loss"), ("policy_gradient", "loss"), ("policy_gradient", "reward"))
    for axes, (phase, name) in zip(panels, curves, strict=True):
        axes.plot(*_curve(runs["hier_pg"], phase, name), marker=".")
        axes.set(title=f"{phase.replace('_', ' ')}: {name}", xlabel="step")
    for label, run in ((label, runs[name]) for name, label in CONTROLLED.items() if name in runs):
        points = [run.result("mle")["best"] | {"step": 0}, *run.result(list(run.config.phases)[-1])["validation"]]
        scores.plot([point["step"] for point in points], [point["cider"] for point in points], marker=".", label=label)
    scores.set(title="validation CIDEr", xlabel="step")
    scores.legend(fontsize="small")
    return figure


def _examples(run: Run) -> Iterator[tuple[str, Figure]]:
    records = own_records(run)
    batch = next(iter(in_order(records, "test", run.config.model.branches, 4, pictures=True)))
    if not all(batch["thumbnail"].numpy()):
        return
    photos = [from_thumbnail(data) for data in batch["thumbnail"].numpy()]
    before, after = (
        list(Decoder(run, load_captioner(run, p), run.decoding)(batch)) for p in ("mle", "policy_gradient")
    )
    words = [run.vocabulary.words[token] for token in after[0]["tokens"]]
    drawn = attention_figures(
        photos[0], words, after[0], batch["local/boxes"][0].numpy(), grid_view(run.encoders, photos[0])
    )
    yield from ((f"yan_fig{6 if kind == 'global_attention' else 7}", figure) for kind, figure in drawn.items())

    figure = Figure(figsize=(3.6 * len(photos), 5.6))
    for index, (photo, image) in enumerate(zip(photos, batch["id"].numpy(), strict=True)):
        axes = figure.add_axes(((index + 0.03) / len(photos), 0.42, 0.94 / len(photos), 0.56))
        axes.imshow(photo)
        axes.set_axis_off()
        texts = {
            "black": f"Reference: {records.captions['test'][image.decode()][0]}",
            "green": f"MLE: {run.vocabulary.decode(before[index]['tokens'])}",
            "blue": f"Policy gradient: {run.vocabulary.decode(after[index]['tokens'])}",
        }
        for line, (colour, text) in enumerate(texts.items()):
            figure.text(
                (index + 0.05) / len(photos),
                0.39 - 0.13 * line,
                textwrap.fill(text, 44),
                color=colour,
                va="top",
                size=9,
                parse_math=False,
            )
    yield "yan_fig8", figure


def _discriminator_scores(runs: Mapping[str, Run]) -> Figure:
    figure, panels = _panels(len(runs), sharey=True)
    for axes, (label, run) in zip(panels, runs.items(), strict=True):
        phase = list(run.config.phases)[-1]
        for kind, name in SCORES.items():
            if name in run.result(phase)["training"][0]:
                axes.plot(*_curve(run, phase, name), marker=".", label=kind)
        axes.set(title=label, xlabel="step", ylim=(0, 1))
    panels[0].set_ylabel("discriminator score")
    _legend(figure, panels[0])
    return figure


def _gradient_norms(runs: Mapping[str, Run]) -> Figure:
    """The paper does not say which gradient it draws, so we draw each kind that the runs have logged."""
    last = {label: (run, list(run.config.phases)[-1]) for label, run in runs.items()}
    curves = {
        f"{what} gradient norm: {statistic}": norm + end
        for what, norm in zip(("weights'", "logits'"), GRADIENT_NORMS, strict=True)
        for statistic, end in (("mean", ""), ("deviation", "_deviation"))
        if all(norm in run.result(phase)["training"][0] for run, phase in last.values())
    }
    figure, panels = _panels(len(curves))
    for axes, (title, name) in zip(panels, curves.items(), strict=True):
        for label, (run, phase) in last.items():
            axes.plot(*_curve(run, phase, name), marker=".", label=label)
        axes.set(title=title, xlabel="step", yscale="log")
    _legend(figure, panels[0])
    return figure
