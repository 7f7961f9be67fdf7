"""From the runs' files of scores to a study's figures: validation's choice in the grid, intervals and verdicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hierattn.metrics import bootstrap
from hierattn.metrics.evidence import ERROR_TITLES
from hierattn.metrics.scores import TITLES
from hierattn.studies.definition import Claim, Study
from hierattn.studies.plan import Point
from hierattn.studies.score_files import RunScores, scoring_name
from hierattn.system.errors import UserError, suggest

#: These are times 100.
SCORE_TITLES = {**TITLES, **ERROR_TITLES, "vocabulary_coverage": "Vocabulary, %"}
METRIC_TITLES = {
    **SCORE_TITLES,
    "gradient_norm": "Weights' gradient norm",
    "gradient_norm_deviation": "Deviation of the weights' gradient norm",
    "logit_gradient_norm": "Logits' gradient norm",
    "logit_gradient_norm_deviation": "Deviation of the logits' gradient norm",
}
USUAL_METRICS = ("bleu_4", "meteor", "rouge_l", "cider")
#: In points. Where the published effect is under the first, an interval within the second of zero settles the claim.
SMALL_EFFECT, NO_PRACTICAL_DIFFERENCE = 1.0, 2.0
#: For each seed, `{"protocol/metric": [score, *resamples]}`.
BySeed = Mapping[int, Mapping[str, np.ndarray]]
Summary = dict[str, Any]


def metrics_of(study: Study, variants: Mapping[str, Sequence[Point]]) -> list[str]:
    """The columns of the table. A metric that no run can give is refused."""
    runs = (run for points in variants.values() for point in points for run in point.runs.values())
    own = list(dict.fromkeys(name for run in runs for name in run.config.evaluation.metrics))
    for metric in (*study.metrics, *(claim.metric for claim in study.claims)):
        if metric not in (*METRIC_TITLES, *own):
            raise UserError(f"there is no metric {metric}; {suggest(metric, [*METRIC_TITLES, *own])}")
    return study.metrics or [*USUAL_METRICS, *own]


def mean_and_deviation(values: Sequence[float]) -> tuple[float, float | None]:
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None


def chosen_point(points: Sequence[Point], scored: Mapping[str, RunScores]) -> Point | None:
    """The point with the best mean validation score. There is none until all of a grid's runs have been scored."""
    if len(points) == 1:
        return points[0]
    if any(run.key not in scored for point in points for run in point.runs.values()):
        return None
    return max(points, key=lambda point: float(np.mean([scored[x.key]["validation"] for x in point.runs.values()])))


def verdict_of(low: float, high: float, published: float | None, has_points: bool = True) -> str:
    """From the interval of a difference, and the published one. `has_points` says that the scores are times 100."""
    if low > 0:
        return "holds"
    if high < 0:
        return "reversed"
    if has_points and (published is None or published < SMALL_EFFECT) and max(-low, high) <= NO_PRACTICAL_DIFFERENCE:
        return "no practical difference"
    if published is not None and high < published:
        return "smaller than published"
    return "undecided"


def published_effect(claim: Claim, study: Study) -> float | None:
    higher, lower = (
        dict(zip(study.metrics, study.variants[name].published, strict=False)).get(claim.metric)
        for name in (claim.higher, claim.lower)
    )
    return None if higher is None or lower is None else round(higher - lower, 6)


def paired_test(claim: Claim, results: Mapping[str, BySeed], published: float | None = None) -> dict[str, Any]:
    """Goes by the interval of the difference, under the standard protocol."""
    key, found = f"standard/{claim.metric}", {"claim": claim.text, "metric": claim.metric, "published": published}
    sides = [{seed: x[key] for seed, x in results[name].items() if key in x} for name in (claim.higher, claim.lower)]
    # A variant with a single seed shares its start with that seed of the other, so only those two are compared.
    if min(map(len, sides)) == 1 and (common := sides[0].keys() & sides[1].keys()):
        sides = [{seed: side[seed] for seed in common} for side in sides]
    if not all(sides):
        return found | {"verdict": "not run"}
    mean, low, high = bootstrap.interval(bootstrap.difference(*([side[x] for x in sorted(side)] for side in sides)))
    verdict = verdict_of(low, high, published, has_points=claim.metric in SCORE_TITLES)
    return found | {"verdict": verdict, "difference": (mean, low, high), "seeds": min(map(len, sides))}


def figures_of(seeds: BySeed) -> dict[str, Any]:
    """Each score's mean with its interval, and each seed's own."""
    keys = [key for key in next(iter(seeds.values()), {}) if all(key in scores for scores in seeds.values())]
    return {
        "seeds": list(seeds),
        "scores": {key: bootstrap.interval(bootstrap.over_seeds([x[key] for x in seeds.values()])) for key in keys},
        "by_seed": {key: [float(x[key][0]) for x in seeds.values()] for key in keys},
    }


def summarize(
    name: str, study: Study, variants: Mapping[str, Sequence[Point]], scored: Mapping[str, RunScores]
) -> Summary:
    """`scored` has the runs that have been scored, by their keys."""
    metrics, rows, results = metrics_of(study, variants), [], {}
    images: dict[str, str] = {}  # A file of scores for each digest of the images.
    for key, variant in study.variants.items():
        points, scoring = variants.get(key, []), scoring_name(study.split, variant.temperature)
        chosen = chosen_point(points, scored) if points else None
        runs = {seed: run for seed, run in (chosen.runs if chosen else {}).items() if run.key in scored}
        found = {seed: scored[run.key] for seed, run in runs.items()}
        images |= {scored[run.key]["images"][scoring]: run.scores_file.name for run in runs.values()}
        results[key] = {
            seed: {k: np.array(x) for k, x in own["scores"][scoring].items()} for seed, own in found.items()
        }
        first = next(iter(found.values()), {})
        figures = figures_of(results[key])
        rows.append({
            "variant": key, "label": variant.label or key, "experiment": variant.experiment,
            "paper": {metric: x for metric, x in zip(metrics, variant.published, strict=False) if x is not None},
            **figures, "cider_by_seed": figures["by_seed"].get("standard/cider", []),
            "course": first.get("course"), "probe": first.get("probe"), "chosen_by": first.get("chosen_by"),
            "curves": [own["curve"] for own in found.values()],
            "last_phase_curves": [own["last_phase_curve"] for own in found.values() if own.get("last_phase_curve")],
            "grid": [_validation_of(point, point is chosen, scored) for point in points],
        })  # fmt: skip
    if len(images) > 1:
        one, other, *_ = images.values()
        raise UserError(f"{one} and {other} were scored on different images, so they cannot share a table")
    claims = [paired_test(claim, results, published_effect(claim, study)) for claim in study.claims]
    about = {"title": study.title or name, "split": study.split, "metrics": metrics, "protocols": study.protocols}
    return about | {"rows": rows, "claims": claims}


def _validation_of(point: Point, is_chosen: bool, scored: Mapping[str, RunScores]) -> dict[str, Any]:
    runs = [
        {"seed": seed, "run": run.name, "validation": scored[run.key]["validation"]}
        for seed, run in point.runs.items()
        if run.key in scored
    ]
    return {"settings": point.settings, "chosen": is_chosen, "runs": runs}
