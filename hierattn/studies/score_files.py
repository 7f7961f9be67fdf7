"""A run's small file of scores. The tables are made from these files alone, wherever the runs were trained."""

from typing import Any

import numpy as np

from hierattn.config.trees import values_of
from hierattn.metrics.meteor import has_java
from hierattn.runs.run import is_run
from hierattn.studies.plan import PlannedRun
from hierattn.system import files

FORMAT_VERSION = 1
#: A file's content. Under `scores`, each scoring has `{"protocol/metric": [score, *resamples]}`.
RunScores = dict[str, Any]


def scoring_name(split: str, temperature: float | None) -> str:
    return f"{split} at {temperature}" if temperature else split


def wanted_extras(planned: PlannedRun) -> set[str]:
    """METEOR is added once Java is there, and a user's metric is measured again once it has been edited."""
    evaluation = planned.config.evaluation
    extras = planned.extras | ({"meteor"} if evaluation.meteor and has_java() else set())
    for name, metric in evaluation.metrics.items():
        extras |= {f"{name} {files.digest({key: x for key, x in values_of(metric).items() if key != 'code.folder'})}"}
    return extras


def read_scores(planned: PlannedRun) -> RunScores | None:
    """None if the run has not been scored on all that the plan asks for."""
    if not planned.scores_file.exists():
        return None
    kinds = {"scores": dict, "images": dict, "extras": list, "validation": float, "curve": list, "provenance": list}
    found = files.read_versioned(planned.scores_file, FORMAT_VERSION, "chosen_by", "course", "probe", **kinds)
    return found if all(scoring_name(*scoring) in found["scores"] for scoring in planned.scored) else None


def is_scored(planned: PlannedRun) -> bool:
    """A run from another computer counts as it is, since only its scores are here."""
    found = read_scores(planned)
    return found is not None and (wanted_extras(planned) <= set(found["extras"]) or not is_run(planned.folder))


def compact(values: np.ndarray) -> list[float]:
    """The score is kept exactly, and its resamples to five digits."""
    return [float(values[0]), *(float(f"{value:.5g}") for value in values[1:])]
