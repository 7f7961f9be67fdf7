"""The one loop, for every phase and for the detector: steps, progress, logging, validation and checkpoints."""

import contextlib
import math
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hierattn.models.base import Tensors
from hierattn.runs.checkpoints import Checkpoint, Progress
from hierattn.system.console import progress as progress_bar
from hierattn.system.console import report_event, say
from hierattn.system.errors import Stopped, UserError
from hierattn.training.board import Board
from hierattn.training.cluster import Cluster
from hierattn.training.schedule import is_validation_due

#: Metrics are fetched this many steps late at most, so that a GPU need not wait for Python.
FETCH_EVERY = 10
MAX_LOG_POINTS = 500
#: The logged norms of the gradient, with respect to the weights and to the sampled captions' logits.
GRADIENT_NORMS = ("gradient_norm", "logit_gradient_norm")


class Loop:
    """A subclass says what a step, a validation and the end are."""

    def __init__(
        self, name: str, steps: int, validations: int, checkpoint: Checkpoint, board: Board, cluster: Cluster
    ) -> None:
        self.name, self.steps, self.validations = name, steps, validations
        self.checkpoint, self.board, self.cluster = checkpoint, board, cluster
        self.progress = Progress()

    def begin(self) -> Callable[[int], Tensors]:
        """A function that takes the steps after `progress.step`, by number, and returns their metrics."""
        raise NotImplementedError

    def validate(self) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        """Trains from the last checkpoint to the end. Only the chief validates and writes."""
        cluster = self.cluster
        self.progress = self.checkpoint.restore()
        if self.progress.step > self.steps:  # One more step ends the phase with a validation.
            self.steps = self.progress.step + 1
        cluster.wait()
        if self.progress.step:
            say(f"Resuming {self.name} at step {self.progress.step} of {self.steps}.")
        take_step = self.begin()
        pending: list[Tensors] = []
        clock = time.monotonic() - self.progress.seconds
        with deferred_signals() as signals, progress_bar(self.name, self.steps, self.progress.step) as bar:
            for step in range(self.progress.step + 1, self.steps + 1):
                pending.append(take_step(step))
                bar.update()
                report_event(phase=self.name, step=step, steps=self.steps)
                stop = cluster.any(bool(signals))
                validate = is_validation_due(step, self.steps, self.validations)
                save = cluster.is_chief and (stop or self.checkpoint.is_due())
                if stop or validate or save or len(pending) >= FETCH_EVERY:
                    while pending:
                        latest = self._record(pending.pop(0))
                    bar.set_postfix(
                        {k: f"{latest[k]:.3g}" for k in ("loss", "reward", "accuracy") if k in latest}, False
                    )
                if validate and cluster.is_chief:
                    self.validate()
                self.progress.seconds = time.monotonic() - clock
                if save:
                    self.checkpoint.save(self.progress)
                    self.board.flush()
                if stop:
                    say(f"Saved {self.name} at step {step}.")
                    raise Stopped(signals[0] if signals else signal.SIGTERM)
            if cluster.is_chief:
                self.finish()

    def log_validation(self, metrics: dict[str, float], summary: str) -> None:
        step = self.progress.step
        self.board.scalars(f"{self.name}_validation", metrics, step)
        self.progress.validation.append({"step": step, **metrics})
        say(f"{self.name} {step}/{self.steps}: validation {summary}")

    def _record(self, fetched: Tensors) -> dict[str, float]:
        progress, metrics = self.progress, {name: float(value) for name, value in fetched.items()}
        progress.step += 1
        if bad := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise UserError(
                f"the {bad[0]} became {metrics[bad[0]]} at step {progress.step} of {self.name}; the last good "
                "checkpoint is kept. Try a lower learning_rate, or clip_norm"
            )
        progress.recent.append(metrics)
        if len(progress.recent) >= max(FETCH_EVERY, self.steps / MAX_LOG_POINTS) or progress.step == self.steps:
            # The steps that come from a checkpoint may lack a metric, such as one that a user has added since.
            spans = {name: [step[name] for step in progress.recent if name in step] for name in metrics}
            means = {name: float(np.mean(span)) for name, span in spans.items()}
            means |= {f"{name}_deviation": float(np.std(spans[name])) for name in GRADIENT_NORMS if name in spans}
            self.board.scalars(self.name, means, progress.step)
            progress.training.append({"step": progress.step, **means})
            progress.recent = []
        return metrics


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM in a list for the loop to act on. A second Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise Stopped(number)
        received.append(number)

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        raise Stopped(received[0])
