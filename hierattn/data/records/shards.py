"""The shards that a data set will have, and what the cache already holds of them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierattn.data.datasets.photo import Photo
from hierattn.data.records.examples import ExampleMaker
from hierattn.data.records.folder import shard_index, shard_name
from hierattn.system import cache, files
from hierattn.system.errors import UserError


@dataclass(frozen=True)
class Shard:
    name: str
    split: str
    photos: list[Photo]
    contents: list[list[Any]]  # Each photograph's id, captions and digests.
    source: str  # A digest of all that the shard is made from: encoders and contents.

    def is_finished(self, folder: Path) -> bool:
        index = shard_index(folder, self.name)
        return index is not None and index.get("source") == self.source

    def lock(self, folder: Path) -> contextlib.AbstractContextManager[Any]:
        """Another process may be making the same records."""
        return files.lock(folder / ".locks" / self.name)

    def link_from_cache(self, folder: Path) -> bool:
        """Links an identical shard from the cache, so that changing one image remakes one shard."""
        for path, index in self._cached(folder):
            if index["source"] == self.source:
                with contextlib.suppress(OSError), self.lock(folder):
                    if not self.is_finished(folder):
                        (folder / f"{self.name}.json").unlink(missing_ok=True)
                        (folder / path.name).unlink(missing_ok=True)
                        os.link(path, folder / path.name)
                        files.write_json(folder / f"{self.name}.json", index, None)
                    return True
        return False

    def branches_in_cache(self, folder: Path, maker: ExampleMaker) -> dict[str, Path]:
        """Shards that hold a branch of every photograph, so that changing one encoder runs only that one."""
        return {
            branch: path
            for path, index in self._cached(folder)
            for branch in maker.encoded
            if index["encoders"].get(branch) == maker.encoders[branch] and not index["skipped"]
        }

    def _cached(self, folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        """The cache's undamaged shards of the same contents, from any encoders, with their indexes."""
        for other in sorted(cache.RECORDS.folder.glob("*")):
            with contextlib.suppress(OSError, UserError):
                index, path = shard_index(other, self.name), other / f"{self.name}.tfrecord"
                if other != folder and index and index.get("source") == _source(index.get("encoders"), self.contents):
                    if files.file_digest(path) == index["digest"]:
                        yield path, index


def _source(encoders: Any, contents: list[list[Any]]) -> str:
    return files.digest([encoders, contents])


def plan_shards(splits: dict[str, list[Photo]], maker: ExampleMaker) -> list[Shard]:
    size = maker.data.shard_size
    sources = maker.sources([photo for photos in splits.values() for photo in photos])
    shards = []
    for split, photos in splits.items():
        for number, start in enumerate(range(0, len(photos), size)):
            members = photos[start : start + size]
            contents = [sources[photo.id] for photo in members]
            name = shard_name(split, number)
            shards.append(Shard(name, split, members, contents, _source(maker.encoders, contents)))
    return shards
