"""What a run's phases share: its models, its batches and its validation. It also scores each phase, and exports."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import keras

from hierattn.config.phases import CaptionerPhase, MlePhase
from hierattn.config.schema import Config
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.records.batches import CaptionedImages, in_order, regions_of
from hierattn.data.records.folder import Records
from hierattn.metrics.estimate import estimate
from hierattn.metrics.meteor import has_java, start_loading
from hierattn.metrics.scores import ONE_IMAGE, TITLES
from hierattn.models import weights
from hierattn.models.base import CaptionModel, Discriminator
from hierattn.models.flat import FlatCaptioner
from hierattn.models.selection import flat_captioner, flat_discriminator
from hierattn.runs import starting
from hierattn.runs.arrays import Arrays
from hierattn.runs.decoder import BatchDecoder
from hierattn.runs.export import export_captioner
from hierattn.runs.restoring import load_captioner, new_discriminator
from hierattn.runs.run import UNTRAINED, Run
from hierattn.runs.siglip import SiglipData
from hierattn.system import seams
from hierattn.system.console import report_event, say
from hierattn.system.errors import UserError
from hierattn.training.board import Board
from hierattn.training.cluster import Cluster
from hierattn.training.evaluation import caption_split
from hierattn.training.objectives.base import Setup
from hierattn.training.step import Update
from hierattn.training.validation import Validation


class TrainingData(NamedTuple):
    records: Records
    siglip: SiglipData | None


class PhaseStep:
    """Work that the application adds to training. Each method does nothing, unless the settings ask for the step."""

    def prepare(self, config: Config, records: Records, split: StoredSplit) -> None:
        """It may join further features to the records."""

    def weights_to_keep(
        self, job: "Job", phase: CaptionerPhase, start: Arrays, metrics: dict[str, float]
    ) -> contextlib.AbstractContextManager[Any]:
        """Within it, the captioner has the weights that are validated and kept. The phase began with `start`."""
        return contextlib.nullcontext()

    def before_phase_is_done(self, job: "Job", name: str, result: dict[str, Any]) -> None:
        """It may add to the phase's result."""

    def after_phase(self, job: "Job", name: str) -> None:
        """The captioner has the phase's best weights."""

    def test_decoder(self, job: "Job", run: Run, name: str | None) -> BatchDecoder | None:
        """The job's captioner, decoding as that phase of that run does, if that differs from validation."""
        return None

    def after_last_phase(self, job: "Job") -> None:
        """Every worker calls this, so it may train."""


def phase_steps(config: Config) -> Sequence[PhaseStep]:
    steps = seams.phase_steps.get(list[PhaseStep]())
    asking = (x for x in config.phases.values() if x.is_refit or (isinstance(x, CaptionerPhase) and x.shrink))
    if not steps and (config.uses_neighbours or any(asking)):
        raise UserError("shrink, refit, neighbours and rerank need the application, in hierattn/app")
    return steps


@dataclass(frozen=True)
class Job:
    run: Run
    cluster: Cluster
    images: CaptionedImages
    siglip: SiglipData | None
    validation: Validation  # It holds the captioner and any discriminator.
    board: Board
    steps: Sequence[PhaseStep]
    #: The updates that a refit will use again, since a pretrained model takes long to trace.
    kept_updates: dict[MlePhase, Update] = field(default_factory=dict)

    def update_for(self, setup: Setup, objective: str) -> Update:
        """A phase's update, with an Adam that has taken no step."""
        phases = self.run.config.phases.values()
        refits = [phase.without_schedule() for phase in phases if isinstance(phase, MlePhase) and phase.refit]
        if not isinstance(setup.phase, MlePhase) or (settings := setup.phase.without_schedule()) not in refits:
            return Update(setup, objective, self.cluster.strategy)
        if settings in self.kept_updates:
            self.kept_updates[settings].adam.restart()
        else:
            self.kept_updates[settings] = Update(setup, objective, self.cluster.strategy)
        return self.kept_updates[settings]

    @property
    def choosing_score(self) -> str:
        """The validation score that chooses the best weights."""
        return self.run.config.evaluation.choose_by or self.validation.deciding_score

    def copy_of_captioner(self) -> FlatCaptioner:
        config = self.run.config
        with self.cluster.strategy.scope():
            model = self.run.family.build(self.run, config.model, config.seed, config.runtime.precision)
        weights.assign(model, weights.arrays(self.validation.captioner.model))
        return type(self.validation.captioner)(model)

    def score_before_training(self) -> None:
        """Scores the run that this one starts from, or else a pretrained model as it comes."""
        run, start_from = self.run, self.run.config.start_from
        if not (self.cluster.is_chief and run.config.evaluation.test) or run.test_report(UNTRAINED):
            return
        if not start_from:
            if decoder := run.family.decoder_before_training(run):
                self._score_test(UNTRAINED, decoder)
        elif not run.is_done(next(iter(run.config.phases))):  # After that, the captioner no longer has those weights.
            self._score_test(UNTRAINED, self._test_decoder(Run.read(Path(start_from)), None))

    def score_phase(self, name: str) -> None:
        """Scores a finished phase on the test split."""
        run, phase = self.run, self.run.config.phases[name]
        if self.cluster.is_chief and phase.trains_captioner:
            for step in self.steps:
                step.after_phase(self, name)
            if run.config.evaluation.test and not self._is_scored(name):
                self._score_test(name, self._test_decoder(run, name))
        self.board.flush()

    def export(self) -> None:
        run = self.run
        for step in self.steps:
            step.after_last_phase(self)
        if self.cluster.is_chief:
            if run.family.is_exported_by_training:
                # It exports a fresh copy, since a distributed model would take its devices into the SavedModel.
                export_captioner(run, load_captioner(run, run.final_phase), run.saved_model)
            run.save_metrics({name: found["scores"] for name in run.scored_phases if (found := run.test_report(name))})
        self.cluster.wait()

    def _test_decoder(self, run: Run, name: str | None) -> BatchDecoder:
        decoders = (step.test_decoder(self, run, name) for step in self.steps)
        return next(filter(None, decoders), None) or self.validation.decoder

    def _is_scored(self, name: str) -> bool:
        """A reused phase may lack a score that this run wants, such as METEOR."""
        own = self.run.config.evaluation.metrics
        if not (report := self.run.test_report(name)) or set(report["scores"]) != {*TITLES, *own}:
            return False
        return report["scores"]["meteor"] is not None or not (self.run.config.evaluation.meteor and has_java())

    def _score_test(self, name: str, decoder: BatchDecoder) -> None:
        records, evaluation = self.validation.records, self.run.config.evaluation
        say(f"Scoring {'the model before training' if name == UNTRAINED else name} on the test split.")
        if evaluation.meteor:
            start_loading()
        report: dict[str, Any] = {}
        if self.run.config.start_from or self.run.family.takes_prompts:  # There is a model before, to compare with.
            report["loss"] = self.validation.loss("test")["cross_entropy"]
        captioned = caption_split(self.run, decoder, records, "test")
        everything = records.training_on(("val", "test")).captions["train"]
        report |= {
            "scores": captioned.scores(evaluation.protocol, evaluation.meteor),
            "estimate": estimate(captioned.captions, everything, self.validation.deciding_score),
            "statistics": captioned.statistics(self.validation.training_captions),
            "unfinished": captioned.unfinished,
        }
        if cut := len(captioned.unfinished):
            say(f"{cut:,} of {len(captioned.tokens):,} captions were cut off at the limit on length.")
        self.run.save_test(name, captioned.results(), report)


def build_job(run: Run, cluster: Cluster, data: TrainingData) -> Job:
    records, fused = data.records, run.config.runtime.fused
    images = CaptionedImages(records, "train", run.vocabulary)
    say(run.vocabulary.report([caption for captions in records.captions["train"].values() for caption in captions]))
    if not images.counts.any():
        raise UserError("no training caption is left; lower text.min_count or raise text.max_words")
    if min(len(records.captions[split]) for split in ("val", "test")) == 1:
        say(ONE_IMAGE)
    captioner, discriminator = _build_models(run, cluster, images, data.siglip)
    board = Board(run.tensorboard if cluster.is_chief else None)
    flat = cluster.call(lambda: flat_captioner(captioner, fused, training=True))
    adversary = cluster.call(lambda: flat_discriminator(discriminator, fused)) if discriminator else None
    validation = Validation(run, records, flat, adversary)
    per_epoch = {
        name: images.steps_per_epoch(x.batch_size, x.captions_per_image) for name, x in run.config.phases.items()
    }
    report_event(plan={name: phase.step_count(per_epoch[name]) for name, phase in run.config.phases.items()})
    return Job(run, cluster, images, data.siglip, validation, board, phase_steps(run.config))


def _build_models(
    run: Run, cluster: Cluster, images: CaptionedImages, siglip: SiglipData | None
) -> tuple[CaptionModel, Discriminator | None]:
    """The captioner and any discriminator, as the first phase gets them."""
    config, discriminator = run.config, None
    keras.utils.set_random_seed(config.seed)  # This decides the first values of Keras's own layers.
    with cluster.strategy.scope():
        captioner = run.family.build(run, config.model, config.seed, config.runtime.precision)
        if config.uses_discriminator:
            discriminator = new_discriminator(run, siglip, config.seed)
    if config.model.word_prior:
        _start_at_word_prior(run, captioner, images)
    needs_captioner = not run.is_done(next(iter(config.phases))) or not run.has_weights("captioner")
    source = Run.read(Path(config.start_from)) if config.start_from and (needs_captioner or discriminator) else None
    if source:
        starting.load_with_larger_vocabulary(captioner, source.weights("captioner"))
    if discriminator and not run.has_weights("discriminator"):
        if source and starting.has_same_discriminator(source, config):
            starting.load_with_larger_vocabulary(discriminator, source.weights("discriminator"))
        else:
            batches = in_order(images.records, "train", discriminator.branches, 32).take(64)
            discriminator.adapt(map(regions_of, batches))
    return captioner, discriminator


def _start_at_word_prior(run: Run, captioner: CaptionModel, images: CaptionedImages) -> None:
    """A user's captioner may have inherited the setting from one of our experiments, and can train without it."""
    try:
        captioner.start_at_frequencies(images.word_counts(len(run.vocabulary)))
    except NotImplementedError as reason:
        if any(isinstance(phase, CaptionerPhase) and phase.logit_adjustment for phase in run.config.phases.values()):
            raise UserError(f"logit_adjustment needs the word prior, and {reason}") from None
        say(f"Warning: model.word_prior has no effect, since {reason}.")
