"""One phase of an experiment, on the loop.

Data order and all random numbers derive from the seed, the phase's name and the step, so a resumed
phase continues exactly as an uninterrupted one would.
"""

import contextlib
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from hierattn.config.schema import DISCRIMINATOR_OBJECTIVES, SIGLIP_BRANCH
from hierattn.models.base import Tensors
from hierattn.models.weights import arrays, variables
from hierattn.records.batches import CaptionedImages
from hierattn.runs.checkpoints import Checkpoint
from hierattn.runs.run import Run
from hierattn.training.board import Board
from hierattn.training.cluster import Cluster
from hierattn.training.copying import neighbours_of, weigh_copying
from hierattn.training.logit_adjustment import adjusted
from hierattn.training.loop import Loop
from hierattn.training.objectives.base import Setup
from hierattn.training.schedule import inverse_time, learning_rate
from hierattn.training.shrinking import best_strength, shrunk
from hierattn.training.step import Update
from hierattn.training.validation import Validation

PICTURE_SECONDS = 300


@dataclass(frozen=True)
class Job:
    """What a run's phases share."""

    run: Run
    cluster: Cluster
    images: CaptionedImages
    validation: Validation
    board: Board


class PhaseLoop(Loop):
    def __init__(self, job: Job, name: str, setup: Setup) -> None:
        self.job, self.setup, self.phase = job, setup, setup.phase
        phase = setup.phase
        self.per_epoch = job.images.steps_per_epoch(phase.batch_size, phase.captions_per_image)
        #: Each objective, and how many of its updates make one step.
        self.turns: dict[str, int] = {phase.objective: 1}
        is_adversarial = phase.trains_captioner and phase.uses_discriminator
        if is_adversarial and phase.discriminator_steps and not setup.config.discriminator.frozen:
            self.turns["discriminator"] = phase.discriminator_steps
        objectives = [*self.turns, "mle"] if phase.mle_rate else list(self.turns)
        self.updates = {objective: Update(setup, objective, job.cluster.strategy) for objective in objectives}
        groups = {}
        for objective, update in self.updates.items():
            groups["discriminator" if objective in DISCRIMINATOR_OBJECTIVES else "captioner"] = variables(update.model)
            groups[f"adam/{objective}"] = update.adam.slots
        checkpoint = Checkpoint(job.run.checkpoint(name), groups, setup.config.runtime.checkpoint_seconds)
        steps = phase.step_count(self.per_epoch)
        super().__init__(name, steps, phase.validations, checkpoint, job.board, job.cluster)
        self.drawn = time.monotonic()
        #: The weights that the phase begins with, which a resumed phase has too until it reads its checkpoint.
        self.start = arrays(setup.captioner.model) if phase.shrink else {}

    def begin(self) -> Callable[[int], Tensors]:
        updaters = [self._updater(objective) for objective in self.turns]
        return lambda step: {name: x for update in updaters for name, x in update(step).items()}

    def _updater(self, objective: str) -> Callable[[int], Tensors]:
        """A function that makes one step's updates of an objective, from its own stream of batches."""
        config, phase, turns = self.setup.config, self.phase, self.turns[objective]
        seed = zlib.crc32(f"{config.seed}/{self.name}/{objective}".encode()) + (phase.seed << 32)
        branches = (
            config.branches
            if phase.uses_discriminator or phase.objective_code or phase.reward_code
            else config.model.branches
        )
        if objective == "distillation":
            branches = config.discriminator.branches
        batches = iter(
            self.job.images.batches(
                branches, phase.batch_size, phase.captions_per_image, seed, self.progress.step * turns
            )
        )
        prefix = "" if objective == phase.objective else "discriminator_"

        def update(step: int) -> Tensors:
            rate = learning_rate(phase, step, self.steps, self.per_epoch)
            rate = config.discriminator.learning_rate if objective == "discriminator" else rate
            for turn in range(turns):
                asked = time.monotonic()
                batch = next(batches)
                self.progress.seconds_waiting += time.monotonic() - asked
                metrics = self.updates[objective](batch, seed, (step - 1) * turns + turn + 1, rate)
            if phase.mle_rate and objective == phase.objective:  # A whole update, with an Adam of its own.
                paired = self.updates["mle"](batch, seed + 1, step, inverse_time(phase.mle_rate, step))
                metrics |= {"cross_entropy": paired["cross_entropy"]}
            return {prefix + name: value for name, value in metrics.items()}

        return update

    def validate(self) -> None:
        """Shrinking and the adjustment are in the weights that are validated and kept, not in those that train."""
        model, metrics = self.setup.captioner.model, {}
        with contextlib.ExitStack() as stack:
            if self.phase.trains_captioner and self.phase.shrink:
                strength = best_strength(model, self.start, lambda: self.job.validation.loss()["cross_entropy"])
                stack.enter_context(shrunk(model, self.start, strength))
                metrics["strength"] = strength
            if self.phase.trains_captioner and self.phase.logit_adjustment and self.setup.config.model.word_prior:
                counts = self.job.images.word_counts(len(self.job.run.vocabulary))
                stack.enter_context(adjusted(model, self.phase.logit_adjustment, counts))
            self._validate(metrics)

    def _validate(self, metrics: dict[str, float]) -> None:
        job, progress, notes = self.job, self.progress, []
        if self.phase.trains_captioner:
            metrics |= job.validation.of_captioner(job.board, self.name, progress.step) | job.validation.loss()
            notes.append(
                "CIDEr {cider:.1f}, loss {loss:.2f}, length {mean_length:.1f}, dangling {dangling:.1f}%".format(
                    **metrics
                )
            )
        if "strength" in metrics:
            notes.append(f"with {metrics['strength']:.0%} of what it has learnt")
        if self.phase.objective == "distillation":
            assert self.setup.siglip is not None
            metrics |= job.validation.of_student(self.setup.siglip.matcher)
            notes.append(
                "cosine to the tower {cosine:.3f}, recall {recall:.1f}%, the tower's {tower_recall:.1f}%".format(
                    **metrics
                )
            )
        elif self.phase.uses_discriminator:
            metrics |= job.validation.of_discriminator()
            notes.append(f"discriminator accuracy {metrics['discriminator_accuracy']:.3f}")
        self.log_validation(metrics, ", ".join(notes))
        score = job.validation.deciding_score
        if self.phase.trains_captioner and (progress.best is None or metrics[score] > progress.best[score]):
            job.run.save_weights(self.name, "captioner", arrays(self.setup.captioner.model))
            progress.best = progress.validation[-1]
        if time.monotonic() - self.drawn > PICTURE_SECONDS and progress.step < self.steps:
            job.validation.draw(job.board, self.name, progress.step, self.phase.uses_discriminator)
            self.drawn = time.monotonic()

    def finish(self) -> None:
        if set(DISCRIMINATOR_OBJECTIVES) & set(self.updates):
            self.job.run.save_weights(self.name, "discriminator", arrays(self.setup.discriminator.model))
        run, records, score = self.job.run, self.job.images.records, self.job.validation.deciding_score
        result = self.progress.result() | {"chosen_by": score}
        if run.config.neighbours and SIGLIP_BRANCH in records.joined and self.progress.best:
            result["copying"] = weigh_copying(run, records, self.name, score, self.progress.best[score])
        run.finish_phase(self.name, result)


class RefitLoop(PhaseLoop):
    """A phase on the held-out images too. Nothing is left to validate on, so it keeps its last weights.

    It shrinks them as far as the phase that it goes on from did.
    """

    def validate(self) -> None:
        pass

    def finish(self) -> None:
        run, records = self.job.run, self.job.images.records
        model, best = self.setup.captioner.model, run.result(run.default_phase)["best"]
        with shrunk(model, self.start, best.get("strength", 1)) if self.phase.shrink else contextlib.nullcontext():
            run.save_weights(self.name, "captioner", arrays(model))
        if earlier := run.neighbours():
            has_vectors = SIGLIP_BRANCH in records.joined
            run.save_neighbours(self.name, neighbours_of(records, earlier.mixing) if has_vectors else earlier)
        result = {"chosen_by": run.deciding_score, "trained_on": ["train", *run.split.drawn]}
        run.finish_phase(self.name, self.progress.result() | result)
