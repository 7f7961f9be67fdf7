"""The manual's table of controls follows from the images' own scores, which lie beside it."""

import dataclasses
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from hierattn.metrics import bootstrap
from hierattn.studies import report
from hierattn.studies.tables import TABLES

DOCS = Path(__file__).parents[2] / "docs/research"


def table_of_controls():
    stored = json.loads((DOCS / "scores" / "yan_controls.json").read_text())
    draws, results = bootstrap.resampling(len(stored["image_ids"])), defaultdict(list)
    for run, words in sorted(stored["words"].items()):  # A run is named ROW/SEED.
        scores = {name: draws @ stored[name][run] / draws.sum(1) for name in ("cider", "self_retrieval")}
        scores["vocabulary_coverage"] = 100 * (words + (draws - 1) @ stored["own_words"][run]) / stored["vocabulary"]
        results[run.split("/")[0]].append({f"standard/{name}": np.array(x) for name, x in scores.items()})
    table = dataclasses.replace(TABLES["yan_controls"], metrics=tuple(scores))
    _, *lines = report.markdown(report.summarize(table, results, {})).splitlines()
    return "\n".join(line for line in lines if "| original |" not in line)


def test_the_table_of_controls_follows_from_the_stored_scores():
    assert table_of_controls() in (DOCS / "tables.md").read_text()
