"""Where a pretrained model's files come from: a pinned revision on huggingface.co, or a folder."""

import hashlib
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from hierattn.system import cache
from hierattn.system.console import say
from hierattn.system.errors import DownloadError, UserError

WEIGHTS = "model.safetensors"
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    def file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise UserError(f"{self.path} lacks {name}")
        return self.path / name

    def weights_digest(self) -> str:
        path = self.file(WEIGHTS)
        return cache.file_digest(path)

    def identity(self) -> dict[str, str]:
        return {"weights": self.weights_digest()}


@dataclass(frozen=True)
class Repository:
    """A computer that is offline reads it from the folder that HIERATTN_MODELS names."""

    name: str
    revision: str
    digest: str  # The first 16 hex digits of the SHA-256 of its weights.
    needed: tuple[str, ...] = (WEIGHTS,)

    def local_copy(self) -> ModelFolder | None:
        folder = os.environ.get("HIERATTN_MODELS")
        return ModelFolder(path) if folder and (path := Path(folder).expanduser() / self.name).is_dir() else None

    def file(self, name: str) -> Path:
        if local := self.local_copy():
            if name == WEIGHTS and local.weights_digest() != self.digest and _has_zeroed_stretch(local.file(name)):
                raise UserError(f"{local.file(name)} is damaged: a stretch of it is zeros; copy or download it again")
            return local.file(name)
        path = self._download(name)
        if not self._is_whole(path):
            say(f"{path} is damaged, so it is downloaded again.")
            path.resolve().unlink()  # The cache's file is only a link to this one.
            if not self._is_whole(path := self._download(name, again=True)):
                raise DownloadError(f"{name} of {self.name} arrived damaged twice; check the connection and the disk")
        return path

    def _is_whole(self, path: Path) -> bool:
        """The cache remembers the weights' digest, so a large file is read once, and again only if it changes."""
        if path.name == WEIGHTS:
            return cache.file_digests([path]).get(path) == self.digest
        content, blob = path.read_bytes(), path.resolve().name
        if len(blob) == 40:  # The hub's cache names a small file after its Git hash.
            return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == blob
        return True

    def _download(self, name: str, again: bool = False) -> Path:
        import huggingface_hub.constants

        # The hub's client takes a third of a second to import, so a file that is in its cache is found without it.
        folder = Path(huggingface_hub.constants.HF_HUB_CACHE, "--".join(["models", *self.name.split("/")]))
        if not again and (cached := folder / "snapshots" / self.revision / name).is_file():
            return cached
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It logs each retry, and advice about tokens.
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, name, revision=self.revision, force_download=again))
        except Exception as error:
            raise DownloadError(
                f"cannot download {self.name} ({type(error).__name__}). On another computer, fetch "
                f"{', '.join(self.needed)} from https://huggingface.co/{self.name}/tree/{self.revision}; put them in "
                f"DIR/{self.name}/ and set the environment variable HIERATTN_MODELS=DIR"
            ) from error

    def identity(self) -> dict[str, str]:
        """The revision, unless a local copy holds other weights."""
        local = self.local_copy()
        return local.identity() if local and local.weights_digest() != self.digest else {"revision": self.revision}


def _has_zeroed_stretch(path: Path) -> bool:
    """Other weights may stand in for the published ones, but no trained model has a whole disk block of zeros."""
    with path.open("rb") as stream:
        return any(block == bytes(4096) for block in iter(lambda: stream.read(4096), b""))


class WeightsFile:
    """Reads one tensor at a time from the mapped file, in the file's own type. Names begin after `prefix`."""

    def __init__(self, path: Path, prefix: str = "") -> None:
        import ml_dtypes  # noqa: F401  Importing it teaches NumPy the file's bfloat16.

        self.path, self.prefix = path, prefix
        try:
            self.names = safetensors.safe_open(path, "np").keys()
        except safetensors.SafetensorError as error:
            raise UserError(f"{path} is damaged ({error}); delete it and fetch it again") from None

    def __iter__(self) -> Iterator[str]:
        return (name.removeprefix(self.prefix) for name in self.names if name.startswith(self.prefix))

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.names

    def __getitem__(self, name: str) -> np.ndarray:
        try:  # The pages of a file that stayed open would stay in the process's memory.
            with safetensors.safe_open(self.path, "np") as stored:
                return stored.get_tensor(self.prefix + name)
        except safetensors.SafetensorError:
            raise UserError(f"{self.path} does not fit its config.json: it lacks {self.prefix}{name}") from None


def pretrained_weights(repository: Repository, local_file: str | None = None) -> Weights:
    if local_file is None:
        if "revision" not in repository.identity():
            raise UserError(f"{repository.file(WEIGHTS)} is not the file of revision {repository.revision}")
        local_file = str(repository.file(WEIGHTS))
    try:
        return safetensors.numpy.load_file(Path(local_file))
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"cannot read {local_file} as safetensors weights: {error}") from None
