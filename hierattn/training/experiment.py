"""An experiment from start to end: data, each phase in turn, test scores and the SavedModel."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from hierattn.config.checks import check_discriminator_is_trained, needed_branches
from hierattn.config.convert import differences
from hierattn.config.schema import RELEASE, Config
from hierattn.console import say
from hierattn.data.batches import CaptionedImages, in_order, naming_damage, regions_of
from hierattn.data.prepare import plan, prepare
from hierattn.data.records import Records
from hierattn.errors import UserError
from hierattn.metrics.meteor import NO_JAVA, has_java
from hierattn.metrics.scores import ONE_IMAGE
from hierattn.models.build import build_captioner, build_discriminator
from hierattn.models.discriminators import CoherenceDiscriminator
from hierattn.models.fused.selection import captioner_form, discriminator_form
from hierattn.pretrained import smolvlm
from hierattn.runs import starting
from hierattn.runs.directory import RunDirectory
from hierattn.runs.restoring import dimensions, load_captioner, restore
from hierattn.runs.resuming import existing_run
from hierattn.runs.run import UNTRAINED, Run, is_run
from hierattn.runtime import hushed, start_xla
from hierattn.serving.export import export_captioner
from hierattn.training.board import Board
from hierattn.training.cluster import Cluster
from hierattn.training.objectives.base import Setup
from hierattn.training.phase import Job, PhaseLoop
from hierattn.training.validation import Validation


def train(config: Config, folder: Path, reuse: Sequence[Path] = (), strict: bool = False) -> Run | None:
    """Does whatever is left of the run in `folder`. Only the chief gets the run back."""
    with hushed():
        cluster = Cluster(config)
    if config.runtime.xla:
        start_xla()
    others = [Run.read(other) for other in reuse]
    with contextlib.ExitStack() as stack:
        began = cluster.is_chief and existing_run(folder, config)
        if began:
            if any("code.digest" in change for change in differences(Run.read(folder).config, config)):
                say(f"Your code has changed since the run in {folder} began. To start afresh, choose another --out.")
            stack.enter_context(RunDirectory(folder).exclusive())
        if config.evaluation.test and config.evaluation.meteor and not has_java():
            say(NO_JAVA)
        if not is_run(folder):
            source = config.start_from and Run.read(Path(config.start_from))
            check_discriminator_is_trained(config, bool(source and starting.lends_discriminator(source, config)))
        earlier = [Run.read(folder)] if is_run(folder) else others
        release = earlier[0].release if is_run(folder) else RELEASE
        planned = plan(config.data, needed_branches(config), release, [run.fingerprint for run in earlier])
        run = existing_run(folder, config, planned.fingerprint) if began else None
        if cluster.any(run is not None and run.is_finished):
            say(f"{folder} is finished already.")
            return run
        records = prepare(planned, strict)
        records.check()
        if cluster.is_chief:
            # Nothing is written until the data has proved usable.
            run = run or starting.new_run(folder, config, records)
            if not began:
                stack.enter_context(RunDirectory(folder).exclusive())
                existing_run(folder, config, planned.fingerprint)
            dataclasses.replace(run, records=str(records.folder)).save()
            starting.reuse_phases(run, others)
        cluster.wait()
        run = Run.read(folder)
        with naming_damage(records):
            _run_phases(run, records, cluster)
    return run if cluster.is_chief else None


def _run_phases(run: Run, records: Records, cluster: Cluster) -> None:
    config = run.config
    images = CaptionedImages(records, "train", run.vocabulary, evenly=run.release == 1)
    say(run.vocabulary.report([caption for captions in records.captions["train"].values() for caption in captions]))
    if not images.counts.any():
        raise UserError("no training caption is left; lower text.min_count or raise text.max_words")
    if min(len(records.captions[split]) for split in ("val", "test")) == 1:
        say(ONE_IMAGE)
    adversarial = any(phase.uses_discriminator for phase in config.phases.values())
    keras.utils.set_random_seed(config.seed)  # For the first values of Keras's own layers.
    with cluster.strategy.scope():
        captioner = build_captioner(config.model, dimensions(run), config.seed)
        discriminator = build_discriminator(config.discriminator, dimensions(run), config.seed) if adversarial else None
    if config.model.word_prior:
        captioner.start_at_frequencies(images.word_counts(len(run.vocabulary)))
    if isinstance(discriminator, CoherenceDiscriminator) and discriminator.centers:
        discriminator.adapt(map(regions_of, in_order(records, "train", discriminator.branches, 32).take(64)))
    if config.start_from and not (run.is_done(next(iter(config.phases))) and not adversarial):
        source = Run.read(Path(config.start_from))
        starting.grow_into(captioner, source.weights("captioner"))
        if discriminator and starting.lends_discriminator(source, config):
            starting.grow_into(discriminator, source.weights("discriminator"))
    board = Board(run.tensorboard if cluster.is_chief else None)
    fused, references = config.runtime.fused, list(records.captions["train"].values())
    forms = captioner_form(captioner, fused), discriminator_form(discriminator, fused) if discriminator else None
    job = Job(run, cluster, images, Validation(run, records, *forms), board)
    if run.is_adapted and cluster.is_chief and not run.test_report(UNTRAINED):
        _score_untrained(run, records, captioner)
    for name, phase in config.phases.items():
        if cluster.any(cluster.is_chief and not run.is_done(name)):
            vectors = images.mean_features(config.model.branches[0]) if phase.retrieval_weight else None
            PhaseLoop(job, name, Setup(config, phase, *forms, run.vocabulary, references, run.release, vectors)).run()
        cluster.wait()
        for role, network in (("captioner", captioner), ("discriminator", discriminator)):
            if network and name in run.has_weights(role):  # The captioner's best, and the discriminator's last.
                restore(network, run.weights(role, name), run.folder)
        if cluster.is_chief and phase.trains_captioner:
            job.validation.draw(board, name, run.result(name)["step"], phase.uses_discriminator)
            if config.evaluation.test and not _is_scored(run, name):
                _score_test(job.validation, name)
        board.flush()
    if cluster.is_chief:
        _conclude(run)
    cluster.wait()


def _is_scored(run: Run, phase: str) -> bool:
    """A reused phase may have been scored without METEOR, or by release 1, without self-retrieval."""
    if not (report := run.test_report(phase)) or (run.release > 1 and "self_retrieval" not in report["scores"]):
        return False
    return report["scores"]["meteor"] is not None or not (run.config.evaluation.meteor and has_java())


def _score_untrained(run: Run, records: Records, captioner: Any) -> None:
    """As `caption smolvlm` would score, or the run that this one starts from."""
    if run.config.evaluation.test:
        if not run.config.start_from and run.config.model.prompt is None:
            captioner.first_words = np.array(smolvlm.first_words())
        _score_test(Validation(run, records, captioner_form(captioner), None), UNTRAINED)
        captioner.first_words = np.array([])


def _score_test(validation: Validation, phase: str) -> None:
    run, evaluation = validation.run, validation.run.config.evaluation
    say(f"Scoring {'the model before training' if phase == UNTRAINED else phase} on the test split.")
    captioned = validation.caption("test")
    report: dict[str, Any] = {
        "scores": captioned.scores(evaluation.protocol, evaluation.meteor),
        "statistics": captioned.statistics(validation.training_captions),
        "unfinished": captioned.unfinished,
    }
    if run.release == 1:
        del report["scores"]["self_retrieval"]
    if captioned.unfinished:
        say(f"{len(captioned.unfinished):,} of {len(captioned.tokens):,} captions were cut off at the limit on length.")
    run.save_test(phase, captioned.results(), report)


def _conclude(run: Run) -> None:
    if not run.is_adapted:  # A fresh copy, since a distributed model would take its devices into the SavedModel.
        export_captioner(run, load_captioner(run))
    run.save_metrics({name: report["scores"] for name in run.scored_phases if (report := run.test_report(name))})
