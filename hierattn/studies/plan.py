"""Which runs the tables need, and about how long they will take."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hierattn.config.loading import Request
from hierattn.config.phases import Phase, PolicyGradientPhase
from hierattn.config.schema import Config
from hierattn.config.trees import values_of
from hierattn.data.datasets.sources import read_source
from hierattn.data.records.folder import Records
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.runs.directory import RunDirectory
from hierattn.runs.resuming import settings_for
from hierattn.runs.reuse import phase_digest
from hierattn.runs.run import Run, is_run
from hierattn.studies.tables import SEEDED, PaperTable

# The other encoders' features are 2048 wide.
WIDTHS = {"toy": 64, "detr": 256, "dinov2": 768, "siglip": 1536, "detector": 4096, "fc6": 4096}
#: Share of the machine's large-product rate that training reaches, and seconds of overhead for an update.
EFFICIENCY, OVERHEAD = 0.45, 0.05
LENGTH = 12


@dataclass(frozen=True)
class PlannedRun:
    experiment: str
    seed: int
    folder: Path
    settings: list[str]
    config: Config

    @property
    def is_finished(self) -> bool:
        return RunDirectory(self.folder).metrics() is not None

    def open(self) -> Run:
        """Opens the run with the command's paths to the data, since the data may have moved."""
        return dataclasses.replace(Run.read(self.folder), config=self.config)


def plan_runs(
    tables: Sequence[PaperTable], data: str | None, root: str | None, settings: list[str], seeds: int, out: Path
) -> list[PlannedRun]:
    """Every row's first seed comes before any second one, so that whole tables appear early."""
    names = list(dict.fromkeys(row.experiment for table in tables for row in table.rows if row.experiment))
    phases = {name: set(settings_for(Request(name, data, root)).config.phases) for name in names}
    everywhere = set().union(*phases.values())
    runs: list[PlannedRun] = []
    for seed in range(seeds):
        for name in (name for name in names if not seed or name in SEEDED):
            # A setting of a phase applies to the rows that have that phase.
            lacking = tuple(f"phases.{phase}{end}" for phase in everywhere - phases[name] for end in ".=")
            own = [setting for setting in settings if not setting.startswith(lacking)]
            folder = out / "runs" / (f"{name}-seed{seed}" if seed else name)
            if seed:  # The seeds count on from the first run's, which --set may have chosen.
                first = next(run.config for run in runs if run.experiment == name)
                own.append(f"{SEEDED[name]}={values_of(first)[SEEDED[name]] + seed}")
            runs.append(
                PlannedRun(name, seed, folder, own, settings_for(Request(name, data, root, own), folder).config)
            )
    return runs


def estimate_seconds(runs: Sequence[PlannedRun]) -> list[float]:
    """For each run, what is left of it once earlier runs have done the phases that it shares. Extraction aside."""
    first = runs[0].config
    if first.data.layout == "records":
        captions = list(Records(Path(first.data.records or first.data.root or "")).captions["train"].values())
    else:
        captions = [list(photo.captions) for photo in read_source(first.data, read_files=False).splits["train"]]
    words = len(Vocabulary.build((text for texts in captions for text in texts), first.text))
    rate, seen, seconds = EFFICIENCY * _large_product(), set(), []
    for run in runs:
        total = 0.0
        for name, phase in run.config.phases.items():
            key = phase_digest(run.config, name)
            if key not in seen and not (is_run(run.folder) and run.open().is_done(name)):
                per_step = phase.batch_size * np.mean([min(len(texts), phase.captions_per_image) for texts in captions])
                steps = phase.step_count(sum(map(len, captions)) / float(per_step))
                total += steps * (OVERHEAD + _operations(run.config, phase, words) / rate)
            seen.add(key)
        seconds.append(total)
    return seconds


def _large_product() -> float:
    matrix, times = np.ones((1500, 1500), np.float32), []
    for _ in range(3):
        began = time.perf_counter()
        np.matmul(matrix, matrix)
        times.append(time.perf_counter() - began)
    return 2 * 1500**3 / min(times)


def _operations(config: Config, phase: Phase, words: int) -> float:
    """The operations in one step, counting only the large matrix products."""
    model, data, per_image, per_token = vars(config.model), config.data, 0.0, 0.0
    embedding = model.get("embedding", 512)
    for branch in config.model.branches:
        encoder = data.global_encoder if branch == "global" else data.local_encoder
        regions = getattr(encoder, "grid", 7) ** 2 if branch == "global" else config.model.objects_read or data.objects
        raw, units = WIDTHS.get(encoder.kind, 2048), model.get("units" if branch == "global" else "local_units", 512)
        width = model.get("projection", units) or raw
        per_image += regions * width * (width + raw * (width != raw))
        per_token += units * (width + 4 * (embedding + width + units))
    per_token += embedding * words
    reading = 8 * config.discriminator.units**2 * phase.uses_discriminator
    # In passes over one caption; a gradient costs three.
    passes = {"mle": 3, "discriminator": 0, "distillation": 0, "scst": 5}.get(phase.objective, 6.0)
    if isinstance(phase, PolicyGradientPhase) and phase.fakes == "sampled":
        passes = 4 + LENGTH / 2 * phase.rollouts
    updates = getattr(phase, "discriminator_steps", 1) * phase.uses_discriminator
    tokens = LENGTH * phase.captions_per_image * (passes * (per_token + reading) + updates * (per_token + 9 * reading))
    return 2 * phase.batch_size * (tokens + per_image * (2 * phase.trains_captioner + updates))
