"""What an encoder found in each picture, kept by the picture's pixels, so that none is extracted twice."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from hierattn.system import cache, files

#: A change to these files gets a new version. Earlier files are then never found.
FORMAT_VERSION = 2
#: The file that says, for `hierattn cache`, which encoder a folder of features belongs to.
IDENTITY = "encoder.json"


class FeatureCache:
    """One small file for each picture. A file that is lost or damaged only costs its extraction."""

    def __init__(self, identity: dict[str, Any]) -> None:
        """`identity` is all that decides the encoder's results."""
        self.identity, self._name = identity, files.digest([FORMAT_VERSION, identity])
        self.folder, self._is_on = cache.FEATURES.folder / self._name, cache.limit_in_bytes(cache.FEATURES) > 0

    def get(self, pixel_digest: str) -> dict[str, np.ndarray] | None:
        stored = cache.read_bytes(cache.FEATURES, f"{self._name}/{pixel_digest}.safetensors") if self._is_on else None
        return safetensors.numpy.load(stored) if stored else None

    def put(self, pixel_digest: str, arrays: dict[str, np.ndarray]) -> None:
        if not self._is_on:
            return
        content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        cache.write_bytes(cache.FEATURES, f"{self._name}/{pixel_digest}.safetensors", content)
        with contextlib.suppress(OSError):
            if not (self.folder / IDENTITY).exists():
                files.write_json(self.folder / IDENTITY, {"format_version": FORMAT_VERSION, "encoder": self.identity})

    def note_file(self, path: Path, status: list[int], pixel_digest: str) -> None:
        """Remembers which pixels a file had while it had `status`, so that `get_by_file` need not open it."""
        notes = cache.notes_beside(cache.DIGESTS, path, self._name)
        if self._is_on and notes.get(path.name) != [status, pixel_digest]:
            notes.put(path.name, [status, pixel_digest])

    def get_by_file(self, path: Path) -> dict[str, np.ndarray] | None:
        known = cache.notes_beside(cache.DIGESTS, path, self._name).get(path.name)
        with contextlib.suppress(OSError):
            if known and known[0] == files.status_of(path):
                return self.get(known[1])
        return None
