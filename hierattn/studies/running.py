"""Carries out a plan, or says what it would cost."""

import fnmatch
from collections.abc import Sequence

from hierattn.config.summary import caveats_of_scores
from hierattn.runs.run import is_run
from hierattn.studies.cost import Estimator, duration, size
from hierattn.studies.outputs import StudyResults, check_outputs, write_outputs
from hierattn.studies.plan import PlannedRun, StudyPlan
from hierattn.studies.processes import run_side_by_side
from hierattn.studies.score_files import is_scored
from hierattn.studies.slurm import run_on_slurm
from hierattn.studies.summary import metrics_of
from hierattn.system.console import say, table
from hierattn.system.errors import UserError, suggest
from hierattn.system.runtime import start_on_device, start_tensorflow


def checked_runs(plan: StudyPlan, only: Sequence[str] = ()) -> list[PlannedRun]:
    """The runs whose names match one of the patterns, or else all. What cannot work is refused before any work."""
    for name, study in plan.studies.items():
        metrics_of(study, plan.points[name])
    check_outputs(plan)
    names = [run.name for run in plan.runs]
    for pattern in only:
        if not fnmatch.filter(names, pattern):
            raise UserError(f"no run is named like {pattern}; {suggest(pattern, names)}")
    for warning in dict.fromkeys(plan.warnings):
        say(warning)
    return [run for run in plan.runs if not only or any(fnmatch.fnmatch(run.name, pattern) for pattern in only)]


def carry_out(plan: StudyPlan, only: Sequence[str] = (), jobs: int = 1, slurm: bool = False) -> StudyResults:
    """Trains and scores the runs that have no scores yet, and rewrites the tables after each."""
    runs = checked_runs(plan, only)
    left = [run for run in runs if not is_scored(run)]
    if finished := [run for run in runs if run not in left]:
        say(f"{len(finished)} of {len(runs)} runs are finished already.")
    if left and jobs == 1 and not slurm:
        start_on_device()
    for run in [run for run in finished if is_run(run.folder)][:1]:  # All the runs read the same files.
        _check_data(run)

    def after_each() -> None:
        write_outputs(plan, with_curves=False)

    if slurm and left:
        parameters = {key: value for study in plan.studies.values() for key, value in study.slurm.items()}
        run_on_slurm(left, parameters, plan.out / "logs", after_each)
    elif jobs > 1:
        run_side_by_side(left, jobs, plan.out / "logs", after_each)
    else:
        for number, run in enumerate(left, 1):
            from hierattn.studies.worker import train_and_score

            say(f"\n[{number}/{len(left)}] {run.name}")
            train_and_score(run)
            after_each()
    for caveat in dict.fromkeys(caveat for run in plan.runs for caveat in caveats_of_scores(run.config)):
        say(caveat)
    return write_outputs(plan)


def _check_data(planned: PlannedRun) -> None:
    start_tensorflow()
    from hierattn.runs.data import check_data_is_unchanged

    check_data_is_unchanged(planned.open())


def costs(plan: StudyPlan, only: Sequence[str] = ()) -> str:
    """A table of the runs. Each one's time leaves out the phases that it has done, or will take over."""
    runs = checked_runs(plan, only)
    estimator, rows, found = Estimator(runs[0].config), [], []
    seen: set[str] = set()
    for run in runs:
        stored, digests = run.open() if is_run(run.folder) else None, run.phase_digests
        done = [name for name, digest in digests.items() if digest in seen or (stored and stored.is_done(name))]
        is_finished = is_scored(run)
        if stored or not is_finished:
            seen.update(digests.values())
        figures = ["finished" if is_finished else "unknown", "", ""]
        if not is_finished and (cost := estimator.cost(run.config, done)):
            figures = [duration(cost.seconds), size(cost.memory), size(cost.disk)]
            found.append(cost)
        rows.append([run.name, ", ".join(name for name in digests if name not in done) or "none", *figures])
    lines = [table([["run", "phases to train", "time", "memory", "disk"], *rows], text_columns=(0, 1))]
    if found:
        lines.append(
            f"About {duration(sum(x.seconds for x in found))} of training on this processor, "
            f"{size(max(x.memory for x in found))} of memory for each job, {size(sum(x.disk for x in found))} for the "
            f"runs and {size(max(x.records for x in found))} for the records. Extraction and scoring take further time."
        )
    return "\n".join(lines)
