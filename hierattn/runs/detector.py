"""A detector's run directory."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from hierattn.config.loading import Request
from hierattn.config.schema import Data, DetectorConfig
from hierattn.config.validation import build, check_value
from hierattn.data.datasets.sources import Source, read_given, read_source
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.runs import migrate
from hierattn.runs.configuring import resolve_detector
from hierattn.runs.directory import SPLIT, RunDirectory
from hierattn.runs.resuming import settings_to_resume
from hierattn.system import files
from hierattn.system.errors import UserError

Normalization = Literal["caffe", "torchvision"]
#: Settings that leave the weights as they would be.
FREE = (
    "data.root",
    "data.captions",
    "data.precision",
    "data.global_encoder",
    "data.local_encoder",
    "detector.annotations",
    "detector.checkpoint_seconds",
)


class DetectorRun(RunDirectory):
    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def maps(self) -> Path:
        """Where the outputs of the frozen convolutions are kept while it trains."""
        return self.folder / "cached_maps"

    @property
    def _description(self) -> Path:
        return self.folder / "detector.json"

    def _stored(self) -> dict[str, Any] | None:
        if not self._description.exists():
            return None
        return migrate.upgrade(
            files.read_versioned(self._description, migrate.FORMAT_VERSION, config=dict, fingerprint=str)
        )

    def normalization(self, config: DetectorConfig) -> str:
        """What the first weights expect of pixels: Keras's `.h5` files are Caffe's, and timm's are torchvision's."""
        if stored := self._stored():
            return check_value(Normalization, stored.get("normalization"), f"{self._description}: normalization")
        settings = config.detector
        return "torchvision" if settings.pretrained and not (settings.weights or "").endswith(".h5") else "caffe"

    def config_for(self, request: Request) -> DetectorConfig:
        """The request's settings. Any other run in the folder is refused."""
        config = resolve_detector(request)
        if (stored := self._stored()) is None:
            self.refuse_foreign(self.maps)
            return config
        old = build(DetectorConfig, stored["config"])
        return settings_to_resume(self.folder, old, config, request, FREE)

    def source(self, data: Data) -> Source:
        """The data set. A run that has begun keeps its own images and splits."""
        if (stored := self._stored()) is None:
            return read_source(data)
        if not (stored.get("stores_split") or (self.folder / SPLIT).exists()):
            return read_given(data).as_stored(migrate.recover_split(data, None))
        return read_given(data).as_stored(StoredSplit.load(self.folder / SPLIT))

    def refuse_other_data(self, fingerprint: str) -> None:
        if (stored := self._stored()) and stored["fingerprint"] != fingerprint:
            raise UserError(
                f"the images or boxes have changed since the run in {self.folder} began; choose another --out"
            )

    def save(self, config: DetectorConfig, categories: Mapping[int, str], fingerprint: str) -> None:
        description = {
            "config": dataclasses.asdict(config),
            "categories": categories,
            "fingerprint": fingerprint,
            "normalization": self.normalization(config),
            "stores_split": (self._stored() or {}).get("stores_split", True),
        }
        files.write_json(self._description, {"format_version": migrate.FORMAT_VERSION, **description})
