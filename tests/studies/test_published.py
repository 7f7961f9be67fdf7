"""The manual's table of controls follows from the images' own scores, which lie beside it."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from hierattn.metrics import bootstrap
from hierattn.studies import report
from hierattn.studies.definition import read_study
from hierattn.studies.summary import figures_of, paired_test

DOCS = Path(__file__).parents[2] / "docs/research"


def table_of_controls():
    stored = json.loads((DOCS / "scores" / "yan_controls.json").read_text())
    draws, results = bootstrap.resampling(len(stored["image_ids"])), defaultdict(dict)
    for run, words in sorted(stored["words"].items()):  # A run is named ROW/SEED.
        scores = {name: draws @ stored[name][run] / draws.sum(1) for name in ("cider", "self_retrieval")}
        scores["vocabulary_coverage"] = 100 * (words + (draws - 1) @ stored["own_words"][run]) / stored["vocabulary"]
        row, seed = run.replace(" at 0.3", "_sampled").split("/")
        results[row][int(seed)] = {f"standard/{name}": np.array(x) for name, x in scores.items()}
    _, study = read_study("yan_controls")
    rows = [
        {"label": variant.label, "experiment": variant.experiment, "paper": {}, **figures_of(results[name])}
        for name, variant in study.variants.items()
    ]
    summary = {"split": "test", "metrics": list(scores), "protocols": ["standard"], "rows": rows}
    summary["claims"] = [paired_test(claim, results) for claim in study.claims]
    return "\n\n".join(report.markdown_table(grid(summary)) for grid in (report.scores_grid, report.claims_grid))


def test_the_table_of_controls_follows_from_the_stored_scores():
    assert table_of_controls() in (DOCS / "tables.md").read_text()
