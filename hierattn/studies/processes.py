"""Runs a study's runs side by side, each in a process of its own. `python -m` of this module is such a process."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from hierattn.studies.plan import PlannedRun, prerequisites
from hierattn.system.console import say
from hierattn.system.errors import Stopped, UserError
from hierattn.system.runtime import start_on_device


def import_path() -> str:
    """A PYTHONPATH with which another process finds this copy of the package, even in a checkout."""
    return os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))


def work(planned: PlannedRun) -> None:
    """For a process of the run's own. The run records the study's command, and not this process's."""
    sys.argv = planned.command
    start_on_device()
    from hierattn.studies.worker import train_and_score

    train_and_score(planned)


def _start(planned: PlannedRun, log: Path, jobs: int) -> subprocess.Popen:
    threads = str(max(1, (os.cpu_count() or 1) // jobs))
    environment = {"TF_NUM_INTRAOP_THREADS": threads, "OMP_NUM_THREADS": threads, **os.environ}
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as stream:
        process = subprocess.Popen(
            [sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=stream, stderr=stream,
            env=environment | {"PYTHONPATH": import_path()},
        )  # fmt: skip
    assert process.stdin is not None
    pickle.dump(planned, process.stdin)
    process.stdin.flush()
    return process


def run_side_by_side(runs: Sequence[PlannedRun], jobs: int, logs: Path, after_each: Callable[[], object]) -> None:
    """A run waits for those whose phases it takes over. One that fails does not stop the others."""
    waiting, needs, failures = list(runs), prerequisites(runs), []
    running: dict[subprocess.Popen, PlannedRun] = {}
    try:
        while waiting or running:
            unfinished = {run.key for run in (*waiting, *running.values())}
            for run in [run for run in waiting if needs[run.key].isdisjoint(unfinished)][: jobs - len(running)]:
                say(f"Starting {run.name}. Its log is {logs / run.folder.name}.log.")
                waiting.remove(run)
                running[_start(run, logs / f"{run.folder.name}.log", jobs)] = run
            time.sleep(0.2)
            for process in [process for process in running if process.poll() is not None]:
                run = running.pop(process)
                process.communicate()
                say(f"{run.name} has {'failed' if process.returncode else 'finished'}.")
                if process.returncode:
                    log = logs / f"{run.folder.name}.log"
                    last = "".join(log.read_text(encoding="utf-8", errors="replace").splitlines()[-1:])
                    failures.append(f"{run.name} ended with status {process.returncode} ({last}); see {log}")
                else:
                    after_each()
    finally:
        for process in running:
            process.communicate()  # Closing its input stops it.
    if failures:
        raise UserError(f"{len(failures)} of {len(runs)} runs failed. {failures[0]}")


def _main() -> int | str:
    planned = pickle.load(sys.stdin.buffer)  # The study's own process has just written this.

    def stop_with_the_study() -> None:
        """The input also closes if the study is killed, so no run outlives it."""
        os.read(sys.stdin.fileno(), 1)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=stop_with_the_study, daemon=True).start()
    try:
        work(planned)
    except UserError as error:
        return f"error: {error}"
    except (Stopped, KeyboardInterrupt):
        return "Stopped."
    return 0


if __name__ == "__main__":
    sys.exit(_main())
