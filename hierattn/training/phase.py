"""One phase of an experiment, on the loop.

Data order and all random numbers derive from the seed, the phase's name and the step, so a resumed
phase continues exactly as an uninterrupted one would.
"""

import contextlib
import time
import zlib
from collections.abc import Callable

from hierattn.config.phases import AdversarialPhase, CaptionerPhase, ReinforcePhase, RewardedPhase, ScheduledPhase
from hierattn.models.base import Tensors
from hierattn.models.weights import arrays, variables
from hierattn.runs.checkpoints import Checkpoint
from hierattn.runs.photographs import ImagePaths
from hierattn.runs.restoring import restore
from hierattn.training.job import Job
from hierattn.training.logit_adjustment import adjusted
from hierattn.training.loop import Loop
from hierattn.training.objectives.base import Setup
from hierattn.training.schedule import inverse_time, learning_rate

DISCRIMINATOR_OBJECTIVES = ("discriminator", "distillation")


class PhaseLoop(Loop):
    def __init__(self, job: Job, name: str) -> None:
        run, phase, validation = job.run, job.run.config.phases[name], job.validation
        wants_vectors = isinstance(phase, RewardedPhase) and "retrieval" in phase.reward_kinds
        vectors = job.images.mean_features(run.config.model.branches[0]) if wants_vectors else None
        captions, models = validation.records.captions["train"], (validation.captioner, validation.discriminator)
        paths = ImagePaths(run.config.data, run.split, list(captions))
        start = job.copy_of_captioner() if isinstance(phase, ReinforcePhase) and phase.kl_weight else None
        references = list(captions.values())
        setup = Setup(run.config, phase, *models, run.vocabulary, references, vectors, job.siglip, paths, start)
        self.job, self.setup, self.phase = job, setup, phase
        self.per_epoch = job.images.steps_per_epoch(phase.batch_size, phase.captions_per_image)
        #: Each objective, and how many of its updates make one step.
        self.turns: dict[str, int] = {phase.objective: 1}
        self.mle_rate = phase.mle_rate if isinstance(phase, AdversarialPhase) else None
        if isinstance(phase, AdversarialPhase) and phase.uses_discriminator and phase.discriminator_steps:
            if run.config.discriminator.is_trained:
                self.turns["discriminator"] = phase.discriminator_steps
        objectives = [*self.turns, "mle"] if self.mle_rate else list(self.turns)
        self.updates = {objective: job.update_for(setup, objective) for objective in objectives}
        groups = {}
        for objective, update in self.updates.items():
            groups["discriminator" if objective in DISCRIMINATOR_OBJECTIVES else "captioner"] = variables(update.model)
            groups[f"adam/{objective}"] = update.adam.slots
        checkpoint = Checkpoint(job.run.checkpoint(name), groups, setup.config.runtime.checkpoint_seconds)
        steps = phase.step_count(self.per_epoch)
        super().__init__(name, steps, phase.validations, checkpoint, job.board, job.cluster)
        #: The weights that the phase begins with, which a resumed phase has too until it reads its checkpoint.
        self.start = arrays(setup.captioner.model) if isinstance(phase, CaptionerPhase) and phase.shrink else {}

    def begin(self) -> Callable[[int], Tensors]:
        updaters = [self._updater(objective) for objective in self.turns]
        return lambda step: {name: x for update in updaters for name, x in update(step).items()}

    def _updater(self, objective: str) -> Callable[[int], Tensors]:
        """A function that makes one step's updates of an objective, from its own stream of batches."""
        config, phase, turns = self.setup.config, self.phase, self.turns[objective]
        seed = zlib.crc32(f"{config.seed}/{self.name}/{objective}".encode()) + (phase.seed << 32)
        branches = config.branches if phase.uses_discriminator or phase.outside_code else config.model.branches
        if objective == "distillation":
            branches = config.discriminator.branches
        batches = iter(
            self.job.images.batches(
                branches, phase.batch_size, phase.captions_per_image, seed, self.progress.step * turns
            )
        )
        prefix = "" if objective == phase.objective else "discriminator_"

        def update(step: int) -> Tensors:
            rate = config.discriminator.learning_rate
            if objective != "discriminator" and isinstance(phase, ScheduledPhase):
                rate = learning_rate(phase, step, self.steps, self.per_epoch)
            for turn in range(turns):
                asked = time.monotonic()
                batch = next(batches)
                self.progress.seconds_waiting += time.monotonic() - asked
                metrics = self.updates[objective](batch, seed, (step - 1) * turns + turn + 1, rate)
            if self.mle_rate and objective == phase.objective:  # A whole update, with an Adam of its own.
                paired = self.updates["mle"](batch, seed + 1, step, inverse_time(self.mle_rate, step))
                metrics |= {"cross_entropy": paired["cross_entropy"]}
            return {prefix + name: value for name, value in metrics.items()}

        return update

    def validate(self) -> None:
        """The weights that are validated and kept may differ from those that go on training."""
        job, phase = self.job, self.phase
        metrics: dict[str, float] = {}
        with contextlib.ExitStack() as stack:
            if isinstance(phase, CaptionerPhase):
                for step in job.steps:
                    stack.enter_context(step.weights_to_keep(job, phase, self.start, metrics))
                if phase.logit_adjustment and job.run.config.model.word_prior:
                    counts = job.images.word_counts(len(job.run.vocabulary))
                    stack.enter_context(adjusted(self.setup.captioner.model, phase.logit_adjustment, counts))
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
        score = job.choosing_score
        if self.phase.trains_captioner and (progress.best is None or metrics[score] > progress.best[score]):
            job.run.save_weights(self.name, "captioner", arrays(self.setup.captioner.model))
            progress.best = progress.validation[-1]
        if self.phase.trains_captioner:
            job.validation.draw(job.board, self.name, progress.step, self.phase.uses_discriminator)

    def finish(self) -> None:
        if set(DISCRIMINATOR_OBJECTIVES) & set(self.updates):
            self.job.run.save_weights(self.name, "discriminator", arrays(self.setup.discriminator.model))
        result = self.progress.result() | {"chosen_by": self.job.validation.deciding_score}
        for step in self.job.steps:
            step.before_phase_is_done(self.job, self.name, result)
        self.job.run.finish_phase(self.name, result)


def train_phase(job: Job, name: str) -> None:
    """Trains the phase, unless it is done. The models then have its best captioner and its last discriminator."""
    run, validation = job.run, job.validation
    phase, needs_training = run.config.phases[name], job.cluster.any(job.cluster.is_chief and not run.is_done(name))
    if needs_training:
        PhaseLoop(job, name).run()
    job.cluster.wait()
    for role, flat in (("captioner", validation.captioner), ("discriminator", validation.discriminator)):
        if flat and name in run.has_weights(role):
            restore(flat.model, run.weights(role, name), run.folder)
    if job.cluster.is_chief and phase.trains_captioner and not needs_training:  # It may come from another run.
        validation.draw(job.board, name, run.result(name)["step"], phase.uses_discriminator)
