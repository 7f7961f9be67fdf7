"""A detector's run directory."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from hierattn import files
from hierattn.config.convert import build, check_value, differences
from hierattn.config.loading import Request
from hierattn.config.schema import RELEASE, DetectorConfig
from hierattn.errors import UserError
from hierattn.runs.directory import FORMAT_VERSION, RunDirectory
from hierattn.runs.resuming import as_it_began, refuse_changes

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
        """The frozen convolutions' outputs, while it trains."""
        return self.folder / "cached_maps"

    @property
    def _description(self) -> Path:
        return self.folder / "detector.json"

    def _stored(self) -> dict[str, Any] | None:
        if not self._description.exists():
            return None
        return files.read_versioned(self._description, FORMAT_VERSION, config=dict, fingerprint=str)

    @property
    def release(self) -> int:
        stored = self._stored()
        return stored.get("release", 1) if stored else RELEASE

    def normalization(self, config: DetectorConfig) -> str:
        """What the first weights expect of pixels: Keras's `.h5` files are Caffe's, and timm's are torchvision's."""
        if stored := self._stored():
            return check_value(
                Normalization, stored.get("normalization", "caffe"), f"{self._description}: normalization"
            )
        settings = config.detector
        return "torchvision" if settings.pretrained and not (settings.weights or "").endswith(".h5") else "caffe"

    def config_for(self, request: Request) -> DetectorConfig:
        """The request's settings. Any other run in the folder is refused."""
        if (stored := self._stored()) is None:
            config = request.detector_config()
            self.refuse_foreign(self.maps)
            return config
        old = build(DetectorConfig, stored["config"])
        config = as_it_began(request.detector_config, self.release, lambda new: not differences(old, new, FREE))
        refuse_changes(self.folder, old, config, FREE)
        return config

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
        }
        files.write_json(self._description, {"format_version": FORMAT_VERSION, "release": self.release, **description})
