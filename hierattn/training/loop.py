"""The loop that runs every phase: steps, logging, validation and checkpoints.

Data order and all random numbers derive from the seed, the phase's name and the step, so a resumed
phase continues exactly as an uninterrupted one would.
"""

import dataclasses
import math
import signal
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hierattn import files
from hierattn.config.checks import needed_branches
from hierattn.config.schema import ADVERSARIAL
from hierattn.console import progress as progress_bar
from hierattn.console import say
from hierattn.data.batches import CaptionedImages
from hierattn.errors import Stopped, UserError
from hierattn.models.network import Network, Tensors
from hierattn.run import FORMAT_VERSION, Run, lineage
from hierattn.training.board import Board
from hierattn.training.checkpoints import Checkpoint, Progress, deferred_signals
from hierattn.training.cluster import Cluster
from hierattn.training.objectives import Setup
from hierattn.training.schedule import is_validation_due, learning_rate
from hierattn.training.step import Update
from hierattn.training.validation import Validation

#: Figures are fetched this many steps late at most, so that a GPU need not wait for Python.
FETCH_EVERY = 10
MAX_LOG_POINTS = 500
PICTURE_SECONDS = 300


@dataclass(frozen=True)
class Job:
    """What a run's phases share."""

    run: Run
    cluster: Cluster
    images: CaptionedImages
    validation: Validation
    board: Board


class PhaseLoop:
    def __init__(self, job: Job, name: str, setup: Setup) -> None:
        self.job, self.name, self.setup, self.phase = job, name, setup, setup.phase
        phase = setup.phase
        self.per_epoch = job.images.steps_per_epoch(phase.batch_size, phase.captions_per_image)
        self.steps = phase.steps or math.ceil(phase.epochs * self.per_epoch)
        #: Each objective, and how many of its updates make one step.
        self.turns: dict[str, int] = {phase.objective: 1}
        if phase.objective in ADVERSARIAL and phase.uses_discriminator and phase.discriminator_steps:
            self.turns["discriminator"] = phase.discriminator_steps
        self.updates = {objective: Update(setup, objective, job.cluster.strategy) for objective in self.turns}
        self.networks: dict[str, Network] = {
            "discriminator" if objective == "discriminator" else "captioner": update.network
            for objective, update in self.updates.items()
        }
        groups = {name: network.named for name, network in self.networks.items()}
        groups |= {f"adam/{objective}": update.adam.named for objective, update in self.updates.items()}
        path = job.run.phase_file(name, "checkpoint.safetensors")
        self.checkpoint = Checkpoint(path, groups, setup.config.runtime.checkpoint_seconds)
        self.progress = Progress()
        self.drawn = time.monotonic()

    def run(self) -> None:
        """Trains to the end. The chief leaves the phase's weights and result in the run directory."""
        cluster = self.job.cluster
        self.progress = self.checkpoint.restore()
        cluster.wait()
        if self.progress.step:
            say(f"Resuming {self.name} at step {self.progress.step} of {self.steps}.")
        takers = {objective: self._taker(objective) for objective in self.turns}
        pending: list[Tensors] = []
        clock = time.monotonic() - self.progress.seconds
        with deferred_signals() as signals, progress_bar(self.name, self.steps, self.progress.step) as bar:
            for step in range(self.progress.step + 1, self.steps + 1):
                pending.append({name: x for take in takers.values() for name, x in take(step).items()})
                bar.update()
                stop = cluster.any(bool(signals))
                validate = is_validation_due(step, self.steps, self.phase.validations)
                save = cluster.is_chief and (stop or self.checkpoint.is_due())
                if stop or validate or save or len(pending) >= FETCH_EVERY:
                    while pending:
                        latest = self._record(pending.pop(0))
                    bar.set_postfix(
                        {k: f"{latest[k]:.3g}" for k in ("loss", "reward", "accuracy") if k in latest}, False
                    )
                if validate and cluster.is_chief:
                    self._validate()
                self.progress.seconds = time.monotonic() - clock
                if save:
                    self.checkpoint.save(self.progress)
                    self.job.board.flush()
                if stop:
                    say(f"Saved {self.name} at step {step}.")
                    raise Stopped(signals[0] if signals else signal.SIGTERM)
            if cluster.is_chief:
                self._finish()

    def _taker(self, objective: str) -> Callable[[int], Tensors]:
        """Takes one step's updates of an objective, from its own stream of batches."""
        config, phase, turns = self.setup.config, self.phase, self.turns[objective]
        seed = zlib.crc32(f"{config.seed}/{self.name}/{objective}".encode()) + (phase.seed << 32)
        branches = needed_branches(config) if phase.uses_discriminator else config.model.branches
        batches = iter(
            self.job.images.batches(
                branches, phase.batch_size, phase.captions_per_image, seed, self.progress.step * turns
            )
        )
        prefix = "" if objective == phase.objective else "discriminator_"

        def take(step: int) -> Tensors:
            rate = learning_rate(phase, step, self.steps, self.per_epoch)
            rate = config.discriminator.learning_rate if objective == "discriminator" else rate
            for turn in range(turns):
                asked = time.monotonic()
                batch = next(batches)
                self.progress.seconds_waiting += time.monotonic() - asked
                figures = self.updates[objective](batch, seed, (step - 1) * turns + turn + 1, rate)
            return {prefix + name: value for name, value in figures.items()}

        return take

    def _record(self, fetched: Tensors) -> dict[str, float]:
        progress, figures = self.progress, {name: float(value) for name, value in fetched.items()}
        progress.step += 1
        if bad := [name for name, value in figures.items() if not math.isfinite(value)]:
            raise UserError(
                f"the {bad[0]} became {figures[bad[0]]} at step {progress.step} of {self.name}; the last good "
                "checkpoint is kept. Try a lower learning_rate, or clip_norm"
            )
        progress.recent.append(figures)
        if len(progress.recent) >= max(FETCH_EVERY, self.steps / MAX_LOG_POINTS) or progress.step == self.steps:
            means = {name: float(np.mean([step[name] for step in progress.recent])) for name in figures}
            means["gradient_norm_deviation"] = float(np.std([step["gradient_norm"] for step in progress.recent]))
            self.job.board.scalars(self.name, means, progress.step)
            progress.training.append({"step": progress.step, **means})
            progress.recent = []
        return figures

    def _validate(self) -> None:
        job, progress, notes = self.job, self.progress, []
        figures: dict[str, float] = {}
        if self.phase.trains_captioner:
            figures |= job.validation.of_captioner(job.board, self.name, progress.step)
            notes.append("CIDEr {cider:.1f}, length {mean_length:.1f}, dangling {dangling:.1f}%".format(**figures))
        if self.phase.uses_discriminator:
            figures |= job.validation.of_discriminator()
            notes.append(f"discriminator accuracy {figures['discriminator_accuracy']:.3f}")
        job.board.scalars(f"{self.name}_validation", figures, progress.step)
        progress.validation.append({"step": progress.step, **figures})
        if self.phase.trains_captioner and (progress.best is None or figures["cider"] > progress.best["cider"]):
            job.run.save_weights(self.name, "captioner", self.setup.captioner.arrays())
            progress.best = progress.validation[-1]
        say(f"{self.name} {progress.step}/{self.steps}: validation {', '.join(notes)}")
        if time.monotonic() - self.drawn > PICTURE_SECONDS and progress.step < self.steps:
            job.validation.draw(job.board, self.name, progress.step, self.phase.uses_discriminator)
            self.drawn = time.monotonic()

    def _finish(self) -> None:
        run = self.job.run
        if "discriminator" in self.networks:
            run.save_weights(self.name, "discriminator", self.networks["discriminator"].arrays())
        result = {
            "format_version": FORMAT_VERSION,
            "lineage": lineage(run.config, run.fingerprint, self.name),
            **dataclasses.asdict(self.progress),
        }
        del result["recent"]
        files.write_json(run.phase_file(self.name, "result.json"), result, None)
        self.checkpoint.path.unlink(missing_ok=True)
