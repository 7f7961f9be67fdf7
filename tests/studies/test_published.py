"""The manual's tables follow from the runs' files of scores, which lie beside it."""

import re
import shutil
from pathlib import Path

from commands import REPOSITORY

from hierattn.config.loading import Request
from hierattn.studies.definition import read_study
from hierattn.studies.outputs import write_outputs
from hierattn.studies.plan import StudyPlan

DOCS = REPOSITORY / "docs/research"
TABLES = ("yan4", "yan5", "yan6", "yan7", "yan8", "yan_controls", "yan_rewards", "dognin1", "dognin2")


def test_the_tables_follow_from_the_stored_scores(tmp_path):
    """It also fails if an experiment has changed, so that a stored file is no longer that of its row."""
    scores = shutil.copytree(DOCS / "scores/flickr8k", tmp_path / "scores")
    plan = StudyPlan(tmp_path, Request(None, "flickr8k", "photos"))
    plan.add({name: read_study(name)[1] for name in TABLES}, Path())
    assert set(scores.iterdir()) <= {run.scores_file for run in plan.runs}
    assert repr(write_outputs(plan, with_curves=False)) in (DOCS / "tables.md").read_text("utf-8")


def test_the_readme_quotes_the_tables():
    quoted = re.findall(r"\|[^|]*\| [+-]\S+ \[.*\] \|.*\|", (REPOSITORY / "README.md").read_text("utf-8"))
    tables = (DOCS / "tables.md").read_text("utf-8")
    assert len(quoted) >= 7 and [row for row in quoted if row.lower() not in tables] == []
