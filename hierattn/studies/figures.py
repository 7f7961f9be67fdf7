"""The papers' figures, from whichever runs have finished."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierattn.data.images.pixels import from_thumbnail, load_image, shrink
from hierattn.data.records.batches import Batch, in_order
from hierattn.plots.attention import attention_figures, png
from hierattn.plots.curves import Panel, side_by_side
from hierattn.plots.views import grid_view
from hierattn.runs.data import own_records
from hierattn.runs.decoder import Decoder
from hierattn.runs.photographs import photographs
from hierattn.runs.restoring import load_captioner
from hierattn.runs.run import Run
from hierattn.studies.diagnostics import FOLLOWED, SCORES
from hierattn.studies.summary import Summary
from hierattn.system.errors import UserError
from hierattn.training.loop import GRADIENT_NORMS

#: The rows whose last phase is drawn against its steps, and the scores that are drawn.
CONTROLLED = ("hier_pg", "hier_mle_longer", "control_pg_cider", "hier_pg_constant", "hier_pg_baseline", "hier_pg_tuned")
FOLLOWED_TITLES = dict(zip(FOLLOWED, ("CIDEr", "self-retrieval", "discriminator accuracy"), strict=True))
#: The first of these that has run is shown on this many test photographs, whose longer side is at most SHOWN.
WITH_EXAMPLES, EXAMPLES, SHOWN = ("hier_pg", "hier_pg_siglip", "hier_mle"), 4, 480
ADVERSARIAL = {
    "gan1_scst_coatt": "SCST",
    "gan5_gumbel_soft": "Gumbel soft",
    "gan6_gumbel_st": "Gumbel ST",
    "gan7_gumbel_st_fm": "Gumbel ST + FM",
}


def write_figures(runs: Mapping[str, Run], summaries: Mapping[str, Summary], out: Path) -> None:
    figures = {"yan_fig5": _losses(runs["hier_pg"])} if "hier_pg" in runs else {}
    if panels := _validation_panels(summaries):
        figures["yan_fig5_validation"] = side_by_side(panels)
    if shown := next((runs[name] for name in WITH_EXAMPLES if name in runs), None):
        figures |= dict(_examples(shown))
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


def _losses(run: Run) -> Figure:
    """The paper draws the generator's loss alone, which a falling reward lowers too."""
    figure, panels = _panels(3)
    curves = (("discriminator", "loss"), ("policy_gradient", "loss"), ("policy_gradient", "reward"))
    for axes, (phase, name) in zip(panels, curves, strict=True):
        axes.plot(*_curve(run, phase, name), marker=".")
        axes.set(title=f"{phase.replace('_', ' ')}: {name}", xlabel="step")
    return figure


def _validation_panels(summaries: Mapping[str, Summary]) -> list[Panel]:
    """The policy gradient and its controls over all their seeds, where a gain that is still growing would show."""
    rows = {row["variant"]: row for summary in summaries.values() for row in summary["rows"]}
    seeds = {rows[name]["label"]: rows[name]["last_phase_curves"] for name in CONTROLLED if name in rows}
    panels = []
    for key, title in FOLLOWED_TITLES.items():
        curves = {
            label: ([point["step"] for point in found[0]], [[point[key] for point in seed] for seed in found])
            for label, found in seeds.items()
            if found and key in found[0][0]
        }
        if curves:
            panels.append(Panel("", title, curves))
    return panels


def _test_photographs(run: Run, batch: Batch) -> list[np.ndarray]:
    """The photographs themselves where they can be found, or else the records' thumbnails, if they have any."""
    try:
        paths = photographs(run.config.data, run.split, [image.decode() for image in batch["id"].numpy()])
        return [shrink(load_image(path), SHOWN) for path in paths]
    except UserError:
        thumbnails = batch["thumbnail"].numpy()
        return [from_thumbnail(data) for data in thumbnails] if all(thumbnails) else []


def _examples(run: Run) -> Iterator[tuple[str, Figure]]:
    """Figures 6 and 7 for each of the first test photographs, and figure 8 if the run has a policy-gradient phase."""
    records = own_records(run)
    batch = next(iter(in_order(records, "test", run.config.model.branches, EXAMPLES, pictures=True)))
    if not (photos := _test_photographs(run, batch)):
        return
    phases = run.has_weights("captioner")
    outputs = [list(Decoder(run, load_captioner(run, phase), run.decoding)(batch)) for phase in phases]
    before, after = outputs[0], outputs[-1]
    for row, (photo, output) in enumerate(zip(photos, after, strict=True)):
        words = [run.vocabulary.words[token] for token in output["tokens"]]
        boxes, view = batch["local/boxes"][row].numpy(), grid_view(run.encoders, photo)
        for kind, figure in attention_figures(photo, words, output, boxes, view).items():
            yield f"yan_fig{6 if kind == 'global_attention' else 7}{f'_{row + 1}' if row else ''}", figure
    if "policy_gradient" not in phases:
        return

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
