"""An experiment from start to end: data, each phase in turn, test scores and the SavedModel."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from hierattn.captions.split_names import SPLITS
from hierattn.config.checks import check_discriminator_is_trained
from hierattn.config.schema import SIGLIP_BRANCH, Config
from hierattn.console import say
from hierattn.datasets.stored_split import StoredSplit
from hierattn.errors import UserError
from hierattn.inference.export import export_captioner
from hierattn.inference.scoring import AnyDecoder, open_decoder
from hierattn.inference.style import choose_style
from hierattn.metrics.estimate import estimate
from hierattn.metrics.meteor import NO_JAVA, has_java
from hierattn.metrics.scores import ONE_IMAGE, TITLES
from hierattn.models.base import CaptionModel, Discriminator
from hierattn.models.selection import flat_captioner, flat_discriminator
from hierattn.records.batches import CaptionedImages, in_order, regions_of, report_damaged_shards
from hierattn.records.folder import Records
from hierattn.records.prepare import prepare
from hierattn.runs import starting
from hierattn.runs.data import check_data_is_unchanged, own_records, plan_new_run
from hierattn.runs.pretrained import before_training
from hierattn.runs.restoring import load_captioner, new_captioner, new_discriminator, restore
from hierattn.runs.resuming import existing_run
from hierattn.runs.run import UNTRAINED, Run, is_run
from hierattn.runs.siglip import SiglipData, join_for_neighbours, join_siglip_vectors
from hierattn.runtime import has_xla, quiet_stderr
from hierattn.training.board import Board
from hierattn.training.cluster import Cluster
from hierattn.training.evaluation import caption_split
from hierattn.training.objectives.base import Setup
from hierattn.training.phase import Job, PhaseLoop, RefitLoop
from hierattn.training.reranking import weigh_reranking
from hierattn.training.validation import Validation


def train(
    config: Config, folder: Path, reuse: Sequence[Path] = (), strict: bool = False, check_data: bool = True
) -> Run | None:
    """Does whatever is left of the run in `folder`. Only the chief worker gets the run back.

    Without `check_data`, a run that has begun reads only its records, and not the files that they were made from.
    """
    with quiet_stderr():
        cluster = Cluster(config)
    if config.runtime.xla:
        has_xla()  # The first call must come before any distribution strategy's scope.
    others = [Run.read(other) for other in reuse]
    with contextlib.ExitStack() as stack:
        run = existing_run(folder, config) if cluster.is_chief or is_run(folder) else None
        if run and cluster.is_chief:
            stack.enter_context(run.exclusive())
            if check_data:
                check_data_is_unchanged(run)
        if cluster.any(cluster.is_chief and run is not None and run.is_finished):
            say(f"{folder} is finished already.")
            return run if cluster.is_chief else None
        if config.evaluation.test and config.evaluation.meteor and not has_java():
            say(NO_JAVA)
        records, split = (own_records(run), run.split) if run else _data_for_new_run(config, others, strict)
        records.check()
        siglip = None
        if SIGLIP_BRANCH in config.branches:
            splits = SPLITS if config.uses_neighbours else ("train", "val")
            siglip = join_siglip_vectors(records, config.data, split, splits)
        elif config.uses_neighbours:
            join_for_neighbours(records, config.data, split, SPLITS)
        if cluster.is_chief:
            if run is None:  # Nothing is written until the data has proved usable.
                run = starting.new_run(folder, config, records)
                stack.enter_context(run.exclusive())
                if is_run(folder):
                    raise UserError(f"another process has begun a run in {folder}; choose another --out")
            run.save_split(split)
            dataclasses.replace(run, records=str(records.folder)).save()
            starting.reuse_phases(run, others)
        cluster.wait()
        run = Run.read(folder)
        with report_damaged_shards(records):
            _run_phases(run, records, cluster, siglip)
    return run if cluster.is_chief else None


def _data_for_new_run(config: Config, reuse: Sequence[Run], strict: bool) -> tuple[Records, StoredSplit]:
    source = Run.read(Path(config.start_from)) if config.start_from else None
    check_discriminator_is_trained(config, source is not None and starting.has_same_discriminator(source, config))
    planned = plan_new_run(config, reuse)
    return prepare(planned, strict), planned.split


def _build_models(
    run: Run, records: Records, images: CaptionedImages, cluster: Cluster, siglip: SiglipData | None
) -> tuple[CaptionModel, Discriminator | None]:
    """The captioner and any discriminator, as the first phase gets them."""
    config, discriminator = run.config, None
    keras.utils.set_random_seed(config.seed)  # This decides the first values of Keras's own layers.
    with cluster.strategy.scope():
        captioner = new_captioner(run, config.model, config.seed, config.runtime.precision)
        if config.uses_discriminator:
            discriminator = new_discriminator(run, siglip, config.seed)
    if config.model.word_prior:
        captioner.start_at_frequencies(images.word_counts(len(run.vocabulary)))
    needs_captioner = not run.is_done(next(iter(config.phases))) or not run.has_weights("captioner")
    needs_discriminator = discriminator is not None and not run.has_weights("discriminator")
    source = Run.read(Path(config.start_from)) if config.start_from and (needs_captioner or discriminator) else None
    if source:
        starting.load_with_larger_vocabulary(captioner, source.weights("captioner"))
    if discriminator and needs_discriminator:
        if source and starting.has_same_discriminator(source, config):
            starting.load_with_larger_vocabulary(discriminator, source.weights("discriminator"))
        else:
            discriminator.adapt(map(regions_of, in_order(records, "train", discriminator.branches, 32).take(64)))
    return captioner, discriminator


def _run_phases(run: Run, records: Records, cluster: Cluster, siglip: SiglipData | None) -> None:
    config = run.config
    images = CaptionedImages(records, "train", run.vocabulary)
    say(run.vocabulary.report([caption for captions in records.captions["train"].values() for caption in captions]))
    if not images.counts.any():
        raise UserError("no training caption is left; lower text.min_count or raise text.max_words")
    if min(len(records.captions[split]) for split in ("val", "test")) == 1:
        say(ONE_IMAGE)
    captioner, discriminator = _build_models(run, records, images, cluster, siglip)
    board = Board(run.tensorboard if cluster.is_chief else None)
    fused, references = config.runtime.fused, list(records.captions["train"].values())
    flat = cluster.call(lambda: flat_captioner(captioner, fused, training=True))
    flat_adversary = cluster.call(lambda: flat_discriminator(discriminator, fused)) if discriminator else None
    job = Job(run, cluster, images, Validation(run, records, flat, flat_adversary), board)
    # Once the first phase is done, the captioner is no longer given the weights of the run that it starts from.
    has_start = not run.is_done(next(iter(config.phases))) if config.start_from else run.is_adapted
    if has_start and cluster.is_chief and not run.test_report(UNTRAINED):
        _score_untrained(job.validation)
    for name, phase in config.phases.items():
        if phase.refit:
            _refit(job, name, Setup(config, phase, flat, None, run.vocabulary))
            continue
        if cluster.any(cluster.is_chief and not run.is_done(name)):
            vectors = images.mean_features(config.model.branches[0]) if phase.retrieval_weight else None
            setup = Setup(config, phase, flat, flat_adversary, run.vocabulary, references, vectors, siglip)
            PhaseLoop(job, name, setup).run()
        cluster.wait()
        for role, network in (("captioner", captioner), ("discriminator", discriminator)):
            if network and name in run.has_weights(
                role
            ):  # A phase keeps the best captioner and the last discriminator.
                restore(network, run.weights(role, name), run.folder)
        if cluster.is_chief and phase.trains_captioner:
            job.validation.draw(board, name, run.result(name)["step"], phase.uses_discriminator)
            if config.rerank and SIGLIP_BRANCH in records.joined and not run.has_neighbours(name):
                weigh_reranking(job.validation.networks, records, name, job.validation.deciding_score)
            if config.evaluation.test and not _is_scored(run, name):
                _score_test(job.validation, name, job.validation.decoder_as_in(run, name))
        board.flush()
    if cluster.is_chief:
        _conclude(run)
    cluster.wait()


def _refit(job: Job, name: str, setup: Setup) -> None:
    """Goes on from the best phase, with the images that were held out only to choose and to score it."""
    run = job.run
    if job.cluster.any(job.cluster.is_chief and not run.is_done(name)):
        restore(setup.captioner.model, run.weights("captioner"), run.folder)
        images = CaptionedImages(job.images.records.training_on(run.split.drawn), "train", run.vocabulary)
        loop = RefitLoop(dataclasses.replace(job, images=images), name, setup)
        if run.split.drawn:
            say(f"Refitting on {images.images:,} images, with those that were held out.")
            loop.run()
        elif job.cluster.is_chief:  # The user's own validation and test splits stay out of training.
            loop.finish()
    job.cluster.wait()


def _is_scored(run: Run, phase: str) -> bool:
    """A reused phase may lack a score that this run wants, such as METEOR."""
    if not (report := run.test_report(phase)) or set(report["scores"]) != set(TITLES):
        return False
    return report["scores"]["meteor"] is not None or not (run.config.evaluation.meteor and has_java())


def _score_untrained(validation: Validation) -> None:
    """Scores the run that this one starts from, or else the pretrained model as `caption` runs it."""
    run = validation.run
    if not run.config.evaluation.test:
        return
    if run.config.start_from:
        decoder = validation.decoder_as_in(Run.read(Path(run.config.start_from)))
    else:
        untrained = before_training(run)
        decoder = open_decoder([untrained], [None], choose_style(untrained))
    _score_test(validation, UNTRAINED, decoder)


def _score_test(validation: Validation, phase: str, decoder: AnyDecoder) -> None:
    run, records, evaluation = validation.run, validation.records, validation.run.config.evaluation
    say(f"Scoring {'the model before training' if phase == UNTRAINED else phase} on the test split.")
    captioned = caption_split(run, decoder, records, "test")
    everything = records.training_on(("val", "test")).captions["train"]
    report: dict[str, Any] = {
        "scores": captioned.scores(evaluation.protocol, evaluation.meteor),
        "estimate": estimate(captioned.captions, everything, validation.deciding_score),
        "statistics": captioned.statistics(validation.training_captions),
        "unfinished": captioned.unfinished,
    }
    if captioned.unfinished:
        say(f"{len(captioned.unfinished):,} of {len(captioned.tokens):,} captions were cut off at the limit on length.")
    run.save_test(phase, captioned.results(), report)


def _conclude(run: Run) -> None:
    if (
        not run.is_adapted
    ):  # It exports a fresh copy, since a distributed model would take its devices into the SavedModel.
        export_captioner(run, load_captioner(run, run.final_phase))
    run.save_metrics({name: report["scores"] for name in run.scored_phases if (report := run.test_report(name))})
