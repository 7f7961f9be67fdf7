"""What an encoder found in each picture, kept by the picture's content, so that none is extracted twice."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from hierattn import files
from hierattn.config.schema import Weight
from hierattn.config.validation import check_value
from hierattn.errors import UserError

#: A change to how pictures are read, or to these files, gets a new version. Earlier files are then never found.
FORMAT_VERSION = 1
LIMIT_VARIABLE, DEFAULT_GIGABYTES = "HIERATTN_FEATURE_CACHE_GB", 5.0
#: The cache's size is checked whenever a process has added this share of the limit, and is then cut to leave as much.
SLACK = 0.02
IDENTITY = "encoder.json"


def features_folder() -> Path:
    return files.cache_folder() / "features"


def limit_in_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_GIGABYTES
    try:
        return int(1e9 * check_value(Weight, float(text), LIMIT_VARIABLE))
    except ValueError:
        raise UserError(f"{LIMIT_VARIABLE} must be a number of gigabytes, not {text!r:.60}") from None


class Entry(NamedTuple):
    used: float  # When it was last written or read.
    size: int
    path: Path


def entries(folder: Path) -> list[Entry]:
    found = []
    for path in folder.rglob("*.safetensors"):
        with contextlib.suppress(FileNotFoundError):  # Another process may be trimming the cache too.
            status = path.stat()
            found.append(Entry(status.st_mtime, status.st_size, path))
    return found


def trim(most_bytes: int) -> None:
    """Deletes the entries that have gone unused for longest."""
    total = 0
    for entry in sorted(entries(features_folder()), reverse=True):
        total += entry.size
        if total > most_bytes:
            entry.path.unlink(missing_ok=True)


def clear() -> None:
    shutil.rmtree(features_folder(), ignore_errors=True)


class FeatureCache:
    """One small file for each picture. A file that is lost or damaged only costs its extraction."""

    def __init__(self, identity: dict[str, Any]) -> None:
        """`identity` is all that decides the encoder's results."""
        self.identity, self.limit = identity, limit_in_bytes()
        self.folder = features_folder() / files.digest([FORMAT_VERSION, identity])
        self._room = 0.0  # The bytes that may be added before the size is checked again.

    def get(self, content: str) -> dict[str, np.ndarray] | None:
        """`content` is the digest of the picture's file."""
        path = self.folder / f"{content}.safetensors"
        try:
            arrays = safetensors.numpy.load(path.read_bytes()) if self.limit else {}
        except (OSError, safetensors.SafetensorError):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        # A crash can leave a file of the right length that holds only zeros.
        return arrays if any(array.any() for array in arrays.values()) else None

    def put(self, content: str, arrays: dict[str, np.ndarray]) -> None:
        """A cache that is full or read-only stops no work."""
        if not self.limit:
            return
        data = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        with contextlib.suppress(OSError):
            if len(data) > self._room:
                trim(int(self.limit * (1 - SLACK)) - len(data))
                files.write_json(self.folder / IDENTITY, {"format_version": FORMAT_VERSION, "encoder": self.identity})
                self._room = self.limit * SLACK
            self._room -= len(data)
            with files.replacing(self.folder / f"{content}.safetensors") as scratch:
                scratch.write_bytes(data)
