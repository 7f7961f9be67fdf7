"""Studies whose runs are not trained, and whose scores are made up."""

from pathlib import Path

import numpy as np

from hierattn.config.loading import Request
from hierattn.studies.definition import checked_study
from hierattn.studies.plan import StudyPlan
from hierattn.system import files

NOISE = np.random.default_rng(0).normal(size=1001) * (np.arange(1001) > 0)


def plan_of(out, study, settings=(), beside=Path()):
    plan = StudyPlan(out, Request(None, settings=settings))
    plan.add({"study": checked_study(study)}, beside)
    return plan


def invent_scores(run, validation, test, images="the same"):
    content = {"format_version": 1, "provenance": [], "extras": [], "chosen_by": "cider", "course": None, "probe": None}
    content["curve"] = [{"phase": "mle", "step": step, "score": validation * step / 3} for step in (1, 2, 3)]
    content |= {"validation": float(validation), "images": {"test": images}}
    files.write_json(run.scores_file, content | {"scores": {"test": {"standard/cider": (test + NOISE).tolist()}}})
