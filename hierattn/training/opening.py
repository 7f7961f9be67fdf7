"""Opens a run for training: its lock, its records, and the phases that other runs have done for it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from hierattn.config.checks import check_discriminator_is_trained
from hierattn.config.models import SIGLIP_BRANCH
from hierattn.config.schema import Config
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.records.batches import report_damaged_shards
from hierattn.data.records.folder import Records
from hierattn.data.records.prepare import prepare
from hierattn.metrics.meteor import NO_JAVA, has_java
from hierattn.runs import starting
from hierattn.runs.data import check_data_is_unchanged, own_records, plan_new_run
from hierattn.runs.resuming import existing_run
from hierattn.runs.run import Run, is_run
from hierattn.runs.siglip import join_siglip_vectors
from hierattn.system.console import say
from hierattn.system.errors import UserError
from hierattn.system.runtime import has_xla, quiet_stderr, releasing_graphs
from hierattn.training.cluster import Cluster
from hierattn.training.job import TrainingData, phase_steps


@contextlib.contextmanager
def open_for_training(
    config: Config, folder: Path, reuse: Sequence[Path], strict: bool, check_data: bool
) -> Iterator[tuple[Run, Cluster, TrainingData | None]]:
    """Without `check_data`, a run that has begun reads only its records, and not the files that they were made from."""
    with quiet_stderr():
        cluster = Cluster(config)
    if config.runtime.xla:
        has_xla()  # The first call must come before any distribution strategy's scope.
    others, steps = [Run.read(other) for other in reuse], phase_steps(config)
    with releasing_graphs(), contextlib.ExitStack() as stack:
        run = existing_run(folder, config) if cluster.is_chief or is_run(folder) else None
        if run and cluster.is_chief:
            stack.enter_context(run.exclusive())
            if check_data:
                check_data_is_unchanged(run)
        if cluster.any(cluster.is_chief and run is not None and run.is_finished):
            say(f"{folder} is finished already.")
            yield run or Run.read(folder), cluster, None
            return
        if config.evaluation.test and config.evaluation.meteor and not has_java():
            say(NO_JAVA)
        records, split = (own_records(run), run.split) if run else _data_for_new_run(config, others, strict)
        records.check()
        siglip = join_siglip_vectors(records, config.data, split) if SIGLIP_BRANCH in config.branches else None
        for step in steps:
            step.prepare(config, records, split)
        if cluster.is_chief:
            if run is None:  # Nothing is written until the data has proved usable.
                run = starting.new_run(folder, config, records)
                stack.enter_context(run.exclusive())
                if is_run(folder):
                    raise UserError(f"another process has begun a run in {folder}; choose another --out")
            run.save_split(split)
            dataclasses.replace(run, records=str(records.folder)).save()
            run.note_provenance()
            starting.reuse_phases(run, others)
        cluster.wait()
        with report_damaged_shards(records):
            yield Run.read(folder), cluster, TrainingData(records, siglip)


def _data_for_new_run(config: Config, reuse: Sequence[Run], strict: bool) -> tuple[Records, StoredSplit]:
    source = Run.read(Path(config.start_from)) if config.start_from else None
    check_discriminator_is_trained(config, source is not None and starting.has_same_discriminator(source, config))
    planned = plan_new_run(config, reuse)
    return prepare(planned, strict), planned.split
