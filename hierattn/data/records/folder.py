"""A folder of records: its manifest and its shards' indexes, as TFRecords.md describes them."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.data.datasets.photo import Photo, Splits
from hierattn.data.datasets.split_names import SPLITS
from hierattn.system import files
from hierattn.system.errors import UserError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


def shard_name(split: str, number: int) -> str:
    return f"{split}-{number:05d}"


def shard_index(folder: Path, name: str) -> dict[str, Any] | None:
    """Reads the shard's index, or returns None if either of the shard's files is missing."""
    if not all((folder / f"{name}{suffix}").is_file() for suffix in (".json", ".tfrecord")):
        return None
    return files.read_versioned(
        folder / f"{name}.json", FORMAT_VERSION, bytes=int, digest=str, shapes=dict, images=list
    )


def branch_bytes(path: Path, branch: str) -> int:
    """At most this much of a finished shard is one branch's features."""
    index = files.read_json(path.with_suffix(".json"))
    return 2 * len(index["images"]) * int(np.prod(index["shapes"][branch]))


def write_manifest(folder: Path, shards: Mapping[str, list[str]], encoders: Mapping[str, Any]) -> None:
    files.write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "encoders": encoders, "shards": shards})


class Records:
    """A finished folder of records. Ids and captions come from the indexes; features stay on disk."""

    def __init__(self, folder: Path) -> None:
        if not (folder / MANIFEST).is_file():
            raise UserError(f"{folder} holds no finished records (it has no {MANIFEST})")
        manifest = files.read_versioned(folder / MANIFEST, FORMAT_VERSION, shards=dict, encoders=dict)
        self.folder = folder
        self.shapes: dict[str, tuple[int, int]] = {}
        self.paths: dict[str, list[Path]] = {split: [] for split in SPLITS}
        self.captions: dict[str, dict[str, list[str]]] = {split: {} for split in SPLITS}
        #: The branches that `join` has added: the images' ids, and their features in that order.
        self.joined: dict[str, tuple[list[str], np.ndarray]] = {}
        try:
            digests = [self._add_shard(split, name) for split in SPLITS for name in manifest["shards"].get(split, [])]
            self.encoders = {branch: manifest["encoders"][branch] for branch in self.shapes}
        except (TypeError, ValueError, KeyError) as error:
            raise UserError(f"{folder / MANIFEST} or a shard's index is damaged ({error!r})") from None
        self.fingerprint = files.digest(digests)

    def require(self, *splits: str) -> None:
        if empty := [split for split in splits if not self.captions[split]]:
            raise UserError(f"the records in {self.folder} have no {empty[0]} images")

    def join(self, branch: str, images: list[str], features: np.ndarray) -> None:
        """Adds a branch that the files do not hold, from `[images, regions, width]`. Batches can then ask for it."""
        self.joined[branch], self.shapes[branch] = (images, features), (features.shape[1], features.shape[2])

    def training_on(self, splits: Sequence[str]) -> "Records":
        """The same records, with those splits among the training images too."""
        merged, names = copy.copy(self), ("train", *splits)
        merged.paths = self.paths | {"train": [path for name in names for path in self.paths[name]]}
        merged.captions = self.captions | {"train": {k: x for name in names for k, x in self.captions[name].items()}}
        return merged

    def photos(self) -> Splits:
        """Its images, of which it knows only the ids and the captions."""
        return {
            split: [Photo(image, image, None, tuple(captions)) for image, captions in images.items()]
            for split, images in self.captions.items()
        }

    def _add_shard(self, split: str, name: str) -> str:
        path, index = self.folder / f"{name}.tfrecord", shard_index(self.folder, name)
        if index is None:
            raise UserError(f"{path} or its index is missing; prepare the data again")
        if path.stat().st_size != index["bytes"]:
            raise damaged(path)
        if index["images"] and self.shapes and set(index["shapes"]) != set(self.shapes):
            raise UserError(f"{path} holds other branches than the shards before it")
        for branch, (regions, width) in index["shapes"].items():
            most, known = self.shapes.get(branch, (regions, width))
            if known != width:
                raise UserError(f"{path}: {branch} features are {width} wide; earlier ones, {known}")
            self.shapes[branch] = (max(most, regions), width)
        for image, captions in index["images"]:
            if any(image in seen for seen in self.captions.values()):
                raise UserError(f"{path}: the image id {image} appears twice in the records")
            self.captions[split][image] = captions
        self.paths[split].append(path)
        return index.get("source", index["digest"])

    def check(self) -> None:
        """Finds damage now instead of mid-run, where reading everything takes only seconds."""
        small = sum(path.stat().st_size for path in itertools.chain(*self.paths.values())) < 4e9
        if small and (damage := self.find_damage()):
            raise damage

    def find_damage(self) -> UserError | None:
        """Names the shard behind a failed read, which TensorFlow's own error does not."""
        for path in itertools.chain(*self.paths.values()):
            index = shard_index(self.folder, path.stem)
            if index is None or files.file_digest(path) != index["digest"]:
                return damaged(path)
        return None


def damaged(path: Path) -> UserError:
    return UserError(f"the record file {path} is damaged; delete it and run the command again to remake it")
