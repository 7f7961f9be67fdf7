"""An experiment from start to end: data, each phase in turn, test scores and the SavedModel."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from hierattn import files
from hierattn.config.schema import Config
from hierattn.console import say
from hierattn.data.batches import CaptionedImages, naming_damage
from hierattn.data.prepare import plan, prepare
from hierattn.data.records import Records
from hierattn.errors import UserError
from hierattn.export import export_captioner
from hierattn.inference import dimensions, restore
from hierattn.metrics.meteor import NO_JAVA, has_java
from hierattn.metrics.scores import ONE_IMAGE
from hierattn.models.build import build_captioner, build_discriminator
from hierattn.run import FORMAT_VERSION, Run
from hierattn.runtime import hushed, start_xla
from hierattn.training import opening
from hierattn.training.board import Board
from hierattn.training.cider_reward import CiderReward
from hierattn.training.cluster import Cluster
from hierattn.training.loop import Job, PhaseLoop
from hierattn.training.objectives import Setup
from hierattn.training.validation import Validation


def train(config: Config, folder: Path, reuse: Sequence[Path] = (), strict: bool = False) -> Run | None:
    """Does whatever is left of the run in `folder`. Only the chief gets the run back."""
    with hushed():
        cluster = Cluster(config)
    if config.runtime.xla:
        start_xla()
    others = [Run.open(other) for other in reuse]
    with contextlib.ExitStack() as stack:
        began = cluster.is_chief and opening.existing_run(folder, config)
        if began:
            stack.enter_context(opening.exclusive(folder))
        if config.evaluation.test and config.evaluation.meteor and not has_java():
            say(NO_JAVA)
        planned = plan(config.data)
        run = opening.existing_run(folder, config, planned.fingerprint) if began else None
        if cluster.any(run is not None and _is_finished(run)):
            say(f"{folder} is finished already.")
            return run
        records = prepare(planned, strict)
        records.check()
        if cluster.is_chief:
            # Nothing is written until the data has proved usable.
            run = run or opening.new_run(folder, config, records)
            if not began:
                stack.enter_context(opening.exclusive(folder))
                opening.existing_run(folder, config, planned.fingerprint)
            dataclasses.replace(run, records=str(records.folder)).save()
            opening.reuse_phases(run, others)
        cluster.wait()
        run = Run.open(folder)
        with naming_damage(records):
            _run_phases(run, records, cluster)
    return run if cluster.is_chief else None


def scored_phases(config: Config) -> list[str]:
    return [name for name, phase in config.phases.items() if phase.trains_captioner and config.evaluation.test]


def _is_finished(run: Run) -> bool:
    metrics = run.folder / "metrics.json"
    complete = metrics.exists() and (run.folder / "saved_model").exists()
    return complete and set(scored_phases(run.config)) <= set(files.read_json(metrics))


def _run_phases(run: Run, records: Records, cluster: Cluster) -> None:
    config = run.config
    images = CaptionedImages(records, "train", run.vocabulary)
    total = sum(map(len, records.captions["train"].values()))
    say(f"Vocabulary: {len(run.vocabulary):,} words. Training on {images.counts.sum():,} of {total:,} captions"
        f" (those with 1 to {config.text.max_words} words).")  # fmt: skip
    if not images.counts.any():
        raise UserError("no training caption is left; lower text.min_count or raise text.max_words")
    if min(len(records.captions[split]) for split in ("val", "test")) == 1:
        say(ONE_IMAGE)
    judged = any(phase.uses_discriminator for phase in config.phases.values())
    with cluster.strategy.scope():
        captioner = build_captioner(config.model, dimensions(run), config.seed)
        discriminator = build_discriminator(config.discriminator, dimensions(run), config.seed) if judged else None
    if config.model.word_prior:
        captioner.start_at_frequencies(images.word_counts(len(run.vocabulary)))
    if config.start_from and not (run.is_done(next(iter(config.phases))) and not judged):
        source = Run.open(config.start_from)
        opening.grow_into(captioner, source.weights("captioner"))
        theirs, ours = source.config.discriminator, config.discriminator
        if (
            discriminator
            and source.has_weights("discriminator")
            and (theirs.kind, theirs.units) == (ours.kind, ours.units)
        ):
            opening.grow_into(discriminator, source.weights("discriminator"))
    board = Board(run.folder / "tensorboard" if cluster.is_chief else None)
    job = Job(run, cluster, images, Validation(run, records, captioner, discriminator), board)
    for name, phase in config.phases.items():
        if cluster.any(cluster.is_chief and not run.is_done(name)):
            cider = CiderReward(records.captions["train"].values(), run.vocabulary) if phase.cider_weight else None
            PhaseLoop(job, name, Setup(config, phase, captioner, discriminator, cider)).run()
        cluster.wait()
        for role, network in (("captioner", captioner), ("discriminator", discriminator)):
            if network and name in run.has_weights(role):  # The captioner's best, and the discriminator's last.
                restore(network, run.weights(role, name), run.folder)
        if cluster.is_chief and phase.trains_captioner:
            job.validation.draw(board, name, run.result(name)["step"], phase.uses_discriminator)
            if config.evaluation.test and not run.phase_file(name, "test.json").exists():
                _score_test(job, name)
        board.flush()
    if cluster.is_chief:
        _conclude(run, job)
    cluster.wait()


def _score_test(job: Job, phase: str) -> None:
    run, evaluation = job.run, job.run.config.evaluation
    say(f"Scoring {phase} on the test split.")
    captioned = job.validation.caption("test")
    files.write_json(run.phase_file(phase, "test_captions.json"), captioned.results())
    report = {
        "format_version": FORMAT_VERSION,
        "scores": captioned.scores(evaluation.protocol, evaluation.meteor),
        "statistics": captioned.statistics(job.validation.training_captions),
        "unfinished": captioned.unfinished,
    }
    files.write_json(run.phase_file(phase, "test.json"), report)


def _conclude(run: Run, job: Job) -> None:
    # A distributed model would take its devices into the SavedModel, so export a plain copy.
    model = build_captioner(run.config.model, dimensions(run))
    model.assign(job.validation.captioner.arrays())
    export_captioner(run, model)
    scores = {name: files.read_json(run.phase_file(name, "test.json"))["scores"] for name in scored_phases(run.config)}
    files.write_json(run.folder / "metrics.json", scores)
