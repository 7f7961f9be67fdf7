"""Tables with intervals, and a verdict on each claim, as Markdown and JSON."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.decoding.choices import Sampling
from hierattn.metrics import bootstrap
from hierattn.metrics.evidence import ERROR_TITLES
from hierattn.metrics.meteor import has_java
from hierattn.metrics.scores import TITLES, apply_protocol
from hierattn.runs.arrays import Arrays
from hierattn.runs.data import own_records
from hierattn.runs.decoder import Decoder
from hierattn.runs.evidence import find_boxes, gather_evidence
from hierattn.runs.restoring import load_captioner
from hierattn.runs.run import Run
from hierattn.studies import diagnostics, probe
from hierattn.studies.plan import PlannedRun
from hierattn.studies.tables import Claim, PaperTable, Row
from hierattn.system import files
from hierattn.training.evaluation import caption_split

PROTOCOLS = ("standard", "original")
NAMES = (
    TITLES
    | ERROR_TITLES
    | {
        "vocabulary_coverage": "Vocabulary, %",
        "gradient_norm": "Weights' gradient norm",
        "gradient_norm_deviation": "Its deviation",
        "logit_gradient_norm": "Logits' gradient norm",
        "logit_gradient_norm_deviation": "Its deviation",
    }
)
#: For each experiment, each seed's `{"protocol/metric": [score, *resamples]}`.
Results = Mapping[str, Sequence[Mapping[str, np.ndarray]]]


def resampled(run: Run, split: str, temperature: float | None = None, siglip: bool = False) -> Arrays:
    """The scores of the run's last phase, which is the method of the row even where an earlier phase is better."""
    records, sample = own_records(run), Sampling(temperature) if temperature else None
    model = load_captioner(run, run.has_weights("captioner")[-1])
    captioned = caption_split(run, Decoder(run, model, run.decoding, sample), records, split)
    draws, place = bootstrap.resampling(len(captioned.tokens)), {image: i for i, image in enumerate(captioned.tokens)}
    words = [run.vocabulary.spell(tokens) for tokens in captioned.tokens.values()]
    shared = diagnostics.resampled_gradients(run)
    shared["vocabulary_coverage"] = bootstrap.resampled_coverage(
        words, len(run.vocabulary) - run.vocabulary.reserved, draws
    )
    boxes = find_boxes(run.config.data, run.split, split)
    evidence = gather_evidence(run.config.data, run.split, split, list(captioned.tokens), boxes, siglip)
    errors = evidence.resampled(records.captions[split], captioned.captions, draws)
    arrays: Arrays = {f"standard/{name}": values for name, values in errors.items()}
    for protocol in PROTOCOLS:
        references, candidates = apply_protocol(
            records.captions[split], captioned.captions, protocol, set(captioned.unfinished)
        )
        scores = bootstrap.resampled_scores(
            references, candidates, draws[:, [place[i] for i in candidates]], run.config.evaluation.meteor
        )
        arrays |= {f"{protocol}/{name}": values for name, values in (scores | shared).items()}
    return arrays


def _scored(run: Run, split: str, temperature: float | None = None, siglip: bool = False) -> Arrays:
    # METEOR is added on a later call, if Java has been installed by then.
    lacking = "" if run.config.evaluation.meteor and has_java() else "-without-meteor"
    sampled = f"-at-{temperature}" if temperature else ""
    name = f"{split}-resampled{sampled}{lacking}{'-with-siglip' if siglip else ''}"
    return run.measurement(name, partial(resampled, run, split, temperature, siglip))


def _probed(run: Run) -> dict[str, list[float]] | None:
    return (
        probe.statistics(run.measurement("probe", partial(probe.observe, run)))
        if run.has_weights("discriminator")
        else None
    )


def paired_test(claim: Claim, results: Results) -> dict[str, Any]:
    """By the paired interval of the difference, under the standard protocol, over the seeds that both rows have."""
    key = f"standard/{claim.metric}"
    seeds = zip(results.get(claim.higher, []), results.get(claim.lower, []), strict=False)
    if not (pairs := [high[key] - low[key] for high, low in seeds if key in high and key in low]):
        return {"claim": claim.text, "metric": claim.metric, "verdict": "not run"}
    difference, low, high = bootstrap.interval(np.mean(pairs, 0))
    # The interval covers the choice of images only, so seeds that disagree also leave a claim open.
    signs = {np.sign(pair[0]) for pair in pairs}
    verdict = (
        "holds" if low > 0 and signs == {1} else "does not hold" if high < 0 and signs == {-1} else "cannot be told"
    )
    return {
        "claim": claim.text,
        "metric": claim.metric,
        "verdict": verdict,
        "difference": [difference, low, high],
        "seeds": len(pairs),
    }


def summarize(table: PaperTable, results: Results, first_seeds: Mapping[str, Run]) -> dict[str, Any]:
    rows = []
    for row in table.rows:
        seeds = results.get(row.name, [])
        scores = {
            key: bootstrap.interval(np.mean([seed[key] for seed in seeds], 0)) for key in (seeds[0] if seeds else ())
        }
        run = first_seeds.get(row.name)
        rows.append({
            "label": row.label, "experiment": row.experiment,
            "paper": {name: x for name, x in zip(table.metrics, row.paper, strict=False) if x is not None},
            "scores": scores, "cider_by_seed": [float(seed["standard/cider"][0]) for seed in seeds],
            "course": run and diagnostics.last_phase(run), "probe": run and _probed(run),
        })  # fmt: skip
    return {"title": table.title, "split": table.split, "metrics": table.metrics, "rows": rows,
            "claims": [paired_test(claim, results) for claim in table.claims]}  # fmt: skip


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _label(row: Mapping[str, Any]) -> str:
    return row["label"].replace("*", r"\*")


def markdown(summary: Mapping[str, Any]) -> str:
    def cell(row: Mapping[str, Any], source: str, metric: str) -> str:
        if source == "paper":
            return f"{row['paper'][metric]:.1f}" if metric in row["paper"] else ""
        if (found := row["scores"].get(f"{source}/{metric}")) is None:
            return ""
        return "{:.1f} [{:.1f}, {:.1f}]".format(*found)

    lines = []
    for row in summary["rows"]:
        seeds = row["cider_by_seed"]
        label = _label(row) + (
            f" ({len(seeds)} seeds: {', '.join(f'{c:.1f}' for c in seeds)})" if len(seeds) > 1 else ""
        )
        sources = list(PROTOCOLS) if row["scores"] else ["not run"] if row["experiment"] else []
        if row["paper"]:
            sources.append("paper")
        for source in sources:
            lines.append(
                [
                    label if source == sources[0] else "",
                    "paper, COCO" if source == "paper" else source,
                    *(cell(row, source, m) for m in summary["metrics"]),
                ]
            )
    verdicts = [
        [
            claim["claim"],
            NAMES[claim["metric"]],
            "{:+.1f} [{:+.1f}, {:+.1f}]".format(*claim["difference"]) if "difference" in claim else "",
            claim["verdict"],
        ]
        for claim in summary["claims"]
    ]
    scores = _grid([f"{summary['split']} split", "", *(NAMES[metric] for metric in summary["metrics"])], lines)
    parts = [f"## {summary['title']}", scores]
    measured = [row for row in summary["rows"] if row["scores"]]
    errors = [m for m in ERROR_TITLES if m not in summary["metrics"] and any(cell(x, "standard", m) for x in measured)]
    if errors:
        lines = [[_label(row), *(cell(row, "standard", metric) for metric in errors)] for row in measured]
        parts.append(_grid(["Scores that see errors", *(NAMES[metric] for metric in errors)], lines))
    if verdicts:
        parts.append(_grid(["Claim", "Metric", "Paired difference", "Verdict"], verdicts))
    if phases := [[_label(row), *diagnostics.cells(row["course"])] for row in summary["rows"] if row["course"]]:
        parts.append(_grid(diagnostics.HEADER, phases))
    probes: dict[tuple[str, ...], list[str]] = {}  # Rows that share their pre-training share a line.
    for row in (row for row in summary["rows"] if row["probe"]):
        probes.setdefault(tuple(diagnostics.cells(row["probe"])), []).append(_label(row))
    if probes:
        parts.append(_grid(probe.HEADER, [["; ".join(labels), *cells] for cells, labels in probes.items()]))
    return "\n\n".join(parts)


def write_report(tables: Mapping[str, PaperTable], runs: Sequence[PlannedRun], out: Path, siglip: bool = False) -> None:
    """Writes the tables for the runs that have finished."""
    summaries = {}
    first_seeds = {run.experiment: run.open() for run in runs if run.is_finished and not run.seed}
    for name, table in tables.items():
        # These may belong to any table.
        sides = [Row("", side) for claim in table.claims for side in (claim.higher, claim.lower)]
        results = {
            key: [
                _scored(run.open(), table.split, row.temperature, siglip)
                for run in runs
                if run.experiment == row.experiment and run.is_finished
            ]
            for key, row in {row.name: row for row in (*sides, *table.rows)}.items()
        }
        summaries[name] = summarize(table, results, first_seeds)
        files.write_json(out / f"{name}.json", {"format_version": 1, **summaries[name]})
    note = "Scores are times 100, with 95% bootstrap intervals over images. A row with several seeds is their mean."
    files.write_text(out / "tables.md", "\n\n".join([note, *map(markdown, summaries.values())]) + "\n")
