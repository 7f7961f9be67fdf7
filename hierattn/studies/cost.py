"""Rough estimates of a run's time, memory and disk, for `--dry-run`. They count only the large matrices."""

import functools
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hierattn.config.models import AdapterSettings
from hierattn.config.phases import Phase, PolicyGradientPhase
from hierattn.config.schema import Config
from hierattn.data.datasets.sources import read_source
from hierattn.data.records.folder import Records
from hierattn.data.text.vocabulary import Vocabulary

# The other encoders' features are 2048 wide.
WIDTHS = {"toy": 64, "detr": 256, "dinov2": 768, "siglip": 1536, "detector": 4096, "fc6": 4096}
#: Share of the machine's large-product rate that training reaches, and seconds of overhead for an update.
EFFICIENCY, OVERHEAD = 0.45, 0.05
LENGTH = 12
TENSORFLOW_BYTES = 0.9e9


class Cost(NamedTuple):
    seconds: float
    memory: float  # This and the next two are in bytes.
    disk: float
    records: float


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} h" if seconds > 5400 else f"{seconds / 60:.1f} min"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count > 5e8 else f"{max(count / 1e6, 1):.0f} MB"


class Estimator:
    """It reads the captions of the data set that `config` names, and extracts nothing."""

    def __init__(self, config: Config) -> None:
        if config.data.layout == "records":
            found = Records(Path(config.data.records or config.data.root or "")).captions
            splits = {name: list(captions.values()) for name, captions in found.items()}
        else:
            photos = read_source(config.data, read_files=False).splits
            splits = {name: [list(photo.captions) for photo in photos[name]] for name in photos}
        self.captions, self.images = splits["train"], sum(map(len, splits.values()))
        self.words = len(Vocabulary.build((text for texts in self.captions for text in texts), config.text))

    def cost(self, config: Config, done: Collection[str] = ()) -> Cost | None:
        """The phases that are `done` take no time. A pretrained captioner has no estimate."""
        if isinstance(config.model, AdapterSettings):
            return None
        seconds, activations = 0.0, 0.0
        weights = sum(x.per_region + x.per_token for x in _branches(config)) + 2 * _embedding(config) * self.words
        features = sum(x.regions * x.raw_width for x in _branches(config))
        for name, phase in config.phases.items():
            per_step = phase.batch_size * np.mean([min(len(x), phase.captions_per_image) for x in self.captions])
            steps = 0 if name in done else phase.step_count(sum(map(len, self.captions)) / float(per_step))
            seconds += steps * (OVERHEAD + _operations(config, phase, self.words) / (EFFICIENCY * _large_product()))
            rows = LENGTH * phase.batch_size * phase.captions_per_image
            if isinstance(phase, PolicyGradientPhase):
                rows += min(config.runtime.rollout_rows, rows * phase.rollouts)
            activations = max(activations, 6 * (phase.batch_size * features + rows * self.words))
        # In memory, each weight has a gradient and Adam's two moments. On disk, it is in each phase, a checkpoint with
        # those moments, and the SavedModel.
        memory, disk = TENSORFLOW_BYTES + 4 * (4 * weights + activations), 4 * weights * (len(config.phases) + 4)
        return Cost(seconds, memory, disk, 2 * features * self.images)


class BranchSize(NamedTuple):
    regions: int
    raw_width: int
    per_region: int  # The weights that each region goes through.
    per_token: int


def _sizes(config: Config) -> dict[str, Any]:
    """A user's own class is taken for one of ours with the same sizes."""
    code = getattr(config.model, "code", None)
    return vars(config.model) | (code.settings if code else {})


def _embedding(config: Config) -> int:
    return _sizes(config).get("embedding", 512)


def _branches(config: Config) -> Iterator[BranchSize]:
    model, data = _sizes(config), config.data
    for branch in config.model.branches:
        encoder = data.global_encoder if branch == "global" else data.local_encoder
        regions = getattr(encoder, "grid", 7) ** 2 if branch == "global" else config.model.objects_read or data.objects
        raw, units = WIDTHS.get(encoder.kind, 2048), model.get("units" if branch == "global" else "local_units", 512)
        width = model.get("projection", units) or raw
        per_token = units * (width + 4 * (_embedding(config) + width + units))
        yield BranchSize(regions, raw, width * (width + raw * (width != raw)), per_token)


@functools.cache
def _large_product() -> float:
    matrix, times = np.ones((1500, 1500), np.float32), []
    for _ in range(3):
        began = time.perf_counter()
        np.matmul(matrix, matrix)
        times.append(time.perf_counter() - began)
    return 2 * 1500**3 / min(times)


def _operations(config: Config, phase: Phase, words: int) -> float:
    """The operations in one step."""
    per_image = sum(x.regions * x.per_region for x in _branches(config))
    per_token = sum(x.per_token for x in _branches(config)) + _embedding(config) * words
    reading = 8 * config.discriminator.units**2 * phase.uses_discriminator
    # In passes over one caption; a gradient costs three.
    passes = {"mle": 3, "discriminator": 0, "distillation": 0, "scst": 5}.get(phase.objective, 6.0)
    if isinstance(phase, PolicyGradientPhase) and phase.fakes == "sampled":
        passes = 4 + LENGTH / 2 * phase.rollouts
    updates = getattr(phase, "discriminator_steps", 1) * phase.uses_discriminator
    tokens = LENGTH * phase.captions_per_image * (passes * (per_token + reading) + updates * (per_token + 9 * reading))
    return 2 * phase.batch_size * (tokens + per_image * (2 * phase.trains_captioner + updates))
