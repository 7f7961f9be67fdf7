"""Submits a study's runs to Slurm through submitit, and waits for them."""

import getpass
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hierattn.studies.plan import PlannedRun, prerequisites
from hierattn.studies.processes import import_path, work
from hierattn.studies.score_files import is_scored
from hierattn.system import files
from hierattn.system.console import listing, say
from hierattn.system.errors import UserError

#: A job that reaches its time, in minutes, is queued again, and carries on from its checkpoint.
DEFAULTS = {"time": 240, "cpus_per_task": 2, "stderr_to_stdout": True}
MOST_REQUEUES, POLL_SECONDS = 1000, 5


class SlurmJob:
    def __call__(self, planned: PlannedRun) -> None:
        work(planned)

    def checkpoint(self, planned: PlannedRun) -> Any:
        """submitit calls this before a job's time ends, or as it is pre-empted, and queues what it returns."""
        import submitit

        return submitit.helpers.DelayedSubmission(self, planned)


def _job_name(planned: PlannedRun) -> str:
    return f"hierattn-{files.digest(str(planned.folder.resolve()))}"


def _queued() -> dict[str, str]:
    """The ids of the user's waiting and running jobs, by their names."""
    command = ["squeue", "--noheader", "--user", getpass.getuser(), "--format", "%i %j"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError(f"squeue failed ({done.stderr.strip()}). Any jobs go on, and the same command waits for them")
    return {name: number for number, _, name in (line.partition(" ") for line in done.stdout.splitlines())}


def run_on_slurm(
    runs: Sequence[PlannedRun], parameters: Mapping[str, Any], logs: Path, after_each: Callable[[], object]
) -> None:
    """A run that is in the queue already is not submitted again."""
    if not shutil.which("sbatch"):
        raise UserError("--slurm needs Slurm's sbatch, which is not on the PATH; use --jobs on a single computer")
    try:
        import submitit
    except ImportError:
        raise UserError('--slurm needs submitit; install it with pip install "hierattn[slurm]"') from None
    queued, needs, ids = _queued(), prerequisites(runs), {}
    setup = [f"export PYTHONPATH={shlex.quote(import_path())}", *parameters.get("setup", [])]
    for run in runs:
        if _job_name(run) in queued:
            ids[run.key] = queued[_job_name(run)]
            continue
        own: dict[str, Any] = {"job_name": _job_name(run), "setup": setup}
        if needs[run.key]:  # If one of those fails, this run trains the phase itself.
            own["dependency"] = ":".join(["afterany", *sorted(ids[key] for key in needs[run.key])])
        executor = submitit.SlurmExecutor(logs / run.folder.name, max_num_timeout=MOST_REQUEUES)
        try:
            executor.update_parameters(**{**DEFAULTS, **parameters, **own})
            ids[run.key] = executor.submit(SlurmJob(), run).job_id
        except (ValueError, submitit.core.utils.FailedJobError) as error:
            raise UserError(f"Slurm did not take {run.name}: {error}") from None
        say(f"{run.name} is job {ids[run.key]}.")
    say(f"Waiting for {len(runs)} jobs. They go on if you stop this command, and it can be run again.")
    left = list(runs)
    while left:
        time.sleep(POLL_SECONDS)
        queued = _queued()
        if ended := [run for run in left if _job_name(run) not in queued]:
            left = [run for run in left if run not in ended]
            say(f"Ended: {listing([run.name for run in ended])}. {len(left)} are left.")
            after_each()
    if failed := [run.folder.name for run in runs if not is_scored(run)]:
        raise UserError(f"these jobs did not finish: {listing(failed)}. Their logs are in {logs}")
