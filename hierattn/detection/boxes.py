"""COCO-format boxes for a caption data set's own images and splits, and batches of them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import keras_cv
import numpy as np
import tensorflow as tf

from hierattn import files
from hierattn.config.schema import RELEASE, Data, Detector
from hierattn.console import listing, say
from hierattn.data.cleaning import clean_id, clean_name
from hierattn.data.discovery import named_file, text_files
from hierattn.data.sources import data_root, read_source
from hierattn.errors import UserError
from hierattn.vision.encoder import resize
from hierattn.vision.images import load_image

MAX_BOXES = 100


@dataclass(frozen=True)
class Boxed:
    path: Path
    annotations: list[dict[str, Any]]  # Each with `bbox`, `category_id` and `iscrowd`.


@dataclass(frozen=True)
class BoxData:
    splits: dict[str, list[Boxed]]
    categories: dict[int, str]  # In the order of the classes, which count from 1.

    @property
    def fingerprint(self) -> str:
        content = {
            split: [[image.path.name, image.annotations] for image in images] for split, images in self.splits.items()
        }
        return files.digest([content, list(self.categories.items())])


def read_boxes(data: Data, annotations: str | None, release: int = RELEASE) -> BoxData:
    """The splits are the captions', so the detector never trains on an image that a captioner is tested on."""
    root = data_root(data)
    paths = (
        [named_file(root, annotations)] if annotations else [p for p in text_files(root) if p.match("instances*.json")]
    )
    if not paths:
        raise UserError(
            f"found no instances*.json in {root}; name a COCO box file with --set detector.annotations=FILE"
        )
    by_name: dict[str, dict[str, list[dict[str, Any]]]] = {}
    categories: dict[int, str] = {}
    for path in paths:
        found, named = _read_instances(path)
        categories |= named
        for name, boxes in found.items():
            by_name.setdefault(PurePosixPath(name).name, {})[name] = boxes
    splits: dict[str, list[Boxed]] = {}
    absent = []
    source = read_source(data, release=release)
    say(source.report())
    owners = Counter(photo.path.name for photos in source.splits.values() for photo in photos if photo.path)
    for split, photos in source.splits.items():
        splits[split] = []
        for photo in photos:
            assert photo.path is not None
            place = clean_name(photo.path.as_posix())
            same = by_name.get(PurePosixPath(place).name, {})
            # Boxes never go to another image of the same name.
            shared = release > 1 and owners[photo.path.name] > 1
            fitting = [name for name in same if "/" in name or not shared]
            matches = [same[name] for name in fitting if (len(same) == 1 and not shared) or place.endswith(f"/{name}")]
            if len(matches) == 1:
                splits[split].append(Boxed(photo.path, matches[0]))
            else:
                absent.append(photo.path.name)
        if not any(image.annotations for image in splits[split]):
            raise UserError(
                f"{listing([str(path) for path in paths])} has no box for any {split} image, such as {photos[0].id}"
            )
    if absent:
        say(f"Left out, being in no box file: {listing(absent)}")
    return BoxData(splits, dict(sorted(categories.items())))


def _read_instances(path: Path) -> tuple[dict[str, list[dict[str, Any]]], dict[int, str]]:
    content, where = files.read_json(path), "the top level"
    categories: dict[int, str] = {}
    names: dict[str, str] = {}
    try:
        listed, images, annotations = (list(content[key]) for key in ("categories", "images", "annotations"))
        for number, item in enumerate(listed, 1):
            where = f"category {number}"
            categories[int(item["id"])] = str(item["name"])
        for number, item in enumerate(images, 1):
            where = f"image {number}"
            name = clean_name(item["file_name"])
            if names.setdefault(clean_id(item["id"]), name) != name:
                raise ValueError(f"the id {item['id']} is that of another image too")
        found: dict[str, list[dict[str, Any]]] = {name: [] for name in names.values()}
        for number, item in enumerate(annotations, 1):
            where = f"annotation {number}"
            left, top, width, height = box = [float(value) for value in item["bbox"]]
            if not all(map(math.isfinite, box)) or min(width, height) < 0 or int(item["category_id"]) not in categories:
                raise ValueError("bbox must be left, top, width, height, and the category must be listed")
            if (image := clean_id(item["image_id"])) not in names:
                raise ValueError(f"image_id {image} is not among the images")
            found[names[image]].append(
                {"bbox": box, "category_id": int(item["category_id"]), "iscrowd": int(item.get("iscrowd") or 0)}
            )
    except KeyError as error:
        raise UserError(f"{path} is not a COCO box file: {where} lacks {error}") from None
    except (TypeError, AttributeError):
        raise UserError(f"{path} is not a COCO box file: {where} has a null or a value of the wrong type") from None
    except (ValueError, OverflowError) as error:
        raise UserError(f"{path} is not a COCO box file: in {where}, {error}") from None
    return found, categories


def fit(image: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The picture with its longer side at `size`, in the top left of a grey square; and its new height and width."""
    shape = tf.cast(tf.shape(image)[:2], tf.float32)
    extent = tf.maximum(tf.round(shape * size / tf.reduce_max(shape)), 1.0)
    canvas = tf.image.pad_to_bounding_box(resize(image, tf.cast(extent, tf.int32)) - 118.0, 0, 0, size, size) + 118.0
    return tf.ensure_shape(canvas, [size, size, 3]), extent


def batches(
    images: Sequence[Boxed], categories: Sequence[int], settings: Detector, seed: int, start: int
) -> tf.data.Dataset:
    """Endless from batch `start` on. Boxes are top, left, bottom, right on the canvas, and padding is -1."""
    flip = keras_cv.layers.RandomFlip("horizontal", bounding_box_format="yxyx", seed=seed + start + 1)
    classes = {category: number for number, category in enumerate(categories, 1)}
    usable = [
        (image.path, [a for a in image.annotations if not a["iscrowd"] and min(a["bbox"][2:]) >= 1]) for image in images
    ]
    usable = [(path, annotations[:MAX_BOXES]) for path, annotations in usable if annotations]
    named: set[Path] = set()

    def load(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        for offset in range(len(usable)):  # The next image stands in for one that cannot be read.
            path, annotations = usable[(index + offset) % len(usable)]
            try:
                pixels = load_image(path)
            except UserError as error:
                if path not in named:
                    say(f"Skipped {error}")
                named.add(path)
                continue
            boxes = [[y, x, y + h, x + w] for x, y, w, h in (a["bbox"] for a in annotations)]
            return (
                pixels,
                np.array(boxes, np.float32),
                np.array([classes[a["category_id"]] for a in annotations], np.float32),
            )
        raise UserError("no training image can be read")

    def example(index: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels, boxes, labels = tf.numpy_function(load, [index], [tf.uint8, tf.float32, tf.float32])
        sample = {"boxes": tf.ensure_shape(boxes, [None, 4]), "classes": tf.ensure_shape(labels, [None])}
        flipped = flip(
            {"images": tf.cast(tf.ensure_shape(pixels, [None, None, 3]), tf.float32), "bounding_boxes": sample}
        )
        canvas, extent = fit(flipped["images"], settings.size)
        boxes, labels = (flipped["bounding_boxes"][key] for key in ("boxes", "classes"))
        boxes *= tf.tile(extent / tf.cast(tf.shape(pixels)[:2], tf.float32), [2])
        return {"images": canvas, "extents": extent, "boxes": boxes, "classes": tf.cast(labels, tf.int32)}

    def one_pass(number: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_tensor_slices(
            tf.argsort(tf.random.stateless_uniform([len(usable)], tf.stack([seed, number])))
        )

    done, into = divmod(start * settings.batch_size, len(usable))
    examples = tf.data.Dataset.range(done, 2**31).flat_map(one_pass).skip(into).map(example, tf.data.AUTOTUNE)
    shapes = {
        "images": [settings.size, settings.size, 3],
        "extents": [2],
        "boxes": [MAX_BOXES, 4],
        "classes": [MAX_BOXES],
    }
    padding = {"images": 0.0, "extents": 0.0, "boxes": -1.0, "classes": -1}
    return examples.padded_batch(settings.batch_size, shapes, padding, drop_remainder=True).prefetch(2)
