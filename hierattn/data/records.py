"""The TFRecord format of TFRecords.md: writing shards, and opening a folder of them."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn import files
from hierattn.config.schema import BRANCHES
from hierattn.data.cleaning import clean_caption
from hierattn.data.split_names import SPLITS
from hierattn.errors import UserError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Example:
    """One image: its captions, and the regions of one or both branches."""

    id: str
    captions: Iterable[str]
    global_features: np.ndarray | None = None  # [region, width]
    local_features: np.ndarray | None = None  # [object, width], best first
    boxes: np.ndarray | None = None  # [object, 4]: left, top, right, bottom, from 0 to 1
    scores: np.ndarray | None = None  # [object]
    labels: np.ndarray | None = None  # [object]
    thumbnail: bytes | None = None  # A JPEG, for attention pictures.


def _serialize(example: Example, captions: list[str], shapes: dict[str, list[int]]) -> bytes:
    """Also records in `shapes` each branch's largest number of regions, and its width."""

    def strings(*values: bytes) -> tf.train.Feature:
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))

    def integers(values: Iterable[int]) -> tf.train.Feature:
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    feature = {"id": strings(str(example.id).encode()), "captions": strings(*(c.encode() for c in captions))}
    for branch, values in zip(BRANCHES, (example.global_features, example.local_features), strict=True):
        if values is None:
            continue
        with np.errstate(over="ignore"):
            half = np.asarray(values).astype("<f2")
        if half.ndim != 2 or not half.shape[1]:
            raise UserError(f"image {example.id}: {branch} features must be [regions, width], not {half.shape}")
        if not np.isfinite(half).all():
            raise UserError(f"image {example.id}: {branch} features hold NaN or exceed float16's 65504")
        most, width = shapes.get(branch, half.shape)
        if width != half.shape[1]:
            raise UserError(f"image {example.id}: {branch} features are {half.shape[1]} wide; earlier ones, {width}")
        shapes[branch] = [max(most, len(half), 1), width]
        feature[f"{branch}/features"] = strings(half.tobytes())
        feature[f"{branch}/shape"] = integers(half.shape)
    objects = 0 if example.local_features is None else len(example.local_features)
    for name, shape in (("boxes", (objects, 4)), ("scores", (objects,)), ("labels", (objects,))):
        if (values := getattr(example, name)) is None:
            continue
        if np.shape(values) != shape:
            raise UserError(f"image {example.id}: {name} must have the shape {shape}, not {np.shape(values)}")
        flat = np.ravel(values).tolist()
        feature[f"local/{name}"] = (
            integers(map(int, flat))
            if name == "labels"
            else tf.train.Feature(float_list=tf.train.FloatList(value=flat))
        )
    if example.thumbnail:
        feature["thumbnail"] = strings(example.thumbnail)
    return tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString(deterministic=True)


def shard_name(split: str, number: int) -> str:
    return f"{split}-{number:05d}"


def write_shard(folder: Path, name: str, examples: Iterable[Example], notes: Mapping[str, Any]) -> None:
    """Writes `name.tfrecord`, then its index `name.json`, whose presence marks the shard finished."""
    path = folder / f"{name}.tfrecord"
    shapes: dict[str, list[int]] = {}
    images = []
    branches = set()
    path.with_suffix(".json").unlink(missing_ok=True)
    with files.replacing(path) as scratch, tf.io.TFRecordWriter(str(scratch)) as writer:
        for example in examples:
            given = [example.captions] if isinstance(example.captions, str) else example.captions
            captions = [text for c in given if (text := clean_caption(c, f"image {example.id}"))]
            if not captions:
                raise UserError(f"image {example.id} has no caption")
            branches.add((example.global_features is not None, example.local_features is not None))
            if len(branches) > 1 or (False, False) in branches:
                raise UserError(f"image {example.id}: every image needs features, and of the same branches")
            writer.write(_serialize(example, captions, shapes))
            images.append([str(example.id), captions])
    index = {"format_version": FORMAT_VERSION, "bytes": path.stat().st_size, "digest": files.file_digest(path)}
    files.write_json(path.with_suffix(".json"), {**index, "shapes": shapes, **notes, "images": images}, None)


def read_branch(path: Path, branch: str) -> Iterator[dict[str, np.ndarray]]:
    """For each image of a shard, the fields of its `Example` that come from one branch's encoder."""
    for serialized in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        feature = tf.train.Example.FromString(serialized).features.feature
        values = np.frombuffer(feature[f"{branch}/features"].bytes_list.value[0], "<f2")
        fields = {f"{branch}_features": values.reshape(feature[f"{branch}/shape"].int64_list.value)}
        for name, shape in (("boxes", [-1, 4]), ("scores", [-1]), ("labels", [-1])):
            if stored := feature.get(f"{branch}/{name}"):
                fields[name] = np.reshape(list(stored.float_list.value or stored.int64_list.value), shape)
        yield fields


def shard_index(folder: Path, name: str) -> dict[str, Any] | None:
    """None unless both of the shard's files are there."""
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


def write_records(
    folder: str | Path, splits: Mapping[str, Iterable[Example]], encoder: str, shard_size: int = 128
) -> None:
    """Writes one's own features as records. `encoder` names what made them; runs check that name."""
    folder = Path(folder)
    if set(splits) != set(SPLITS):
        raise UserError(f"splits must be train, val and test, not {', '.join(splits)}")
    if (folder / MANIFEST).exists():
        raise UserError(f"{folder} already holds records; choose another folder")
    shards: dict[str, list[str]] = {split: [] for split in SPLITS}
    for split in SPLITS:
        stream = iter(splits[split])
        for first in stream:
            shards[split].append(shard_name(split, len(shards[split])))
            write_shard(
                folder, shards[split][-1], itertools.chain([first], itertools.islice(stream, shard_size - 1)), {}
            )
    write_manifest(folder, shards, {branch: {"kind": "imported", "name": encoder} for branch in BRANCHES})
    try:
        Records(folder)
    except UserError:
        (folder / MANIFEST).unlink()
        raise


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
        try:
            digests = [self._add_shard(split, name) for split in SPLITS for name in manifest["shards"].get(split, [])]
            self.encoders = {branch: manifest["encoders"][branch] for branch in self.shapes}
        except (TypeError, ValueError, KeyError) as error:
            raise UserError(f"{folder / MANIFEST} or a shard's index is damaged ({error!r})") from None
        if empty := [split for split in SPLITS if not self.captions[split]]:
            raise UserError(f"the records in {folder} have no {empty[0]} images")
        self.fingerprint = files.digest(digests)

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
