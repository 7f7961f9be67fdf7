"""Writes the TFRecord format of TFRecords.md."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.config.models import BRANCHES
from hierattn.data.datasets.split_names import SPLITS
from hierattn.data.records.folder import FORMAT_VERSION, MANIFEST, Records, shard_name, write_manifest
from hierattn.data.text.cleaning import clean_caption
from hierattn.system import files
from hierattn.system.errors import UserError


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
        Records(folder).require(*SPLITS)
    except UserError:
        (folder / MANIFEST).unlink()
        raise
