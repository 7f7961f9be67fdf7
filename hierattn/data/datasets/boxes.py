"""COCO-format boxes for a caption data set's own images and splits."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from hierattn.config.schema import Data
from hierattn.data.datasets.locating import named_file, text_files
from hierattn.data.datasets.sources import Source, data_root
from hierattn.data.text.cleaning import clean_id, clean_name
from hierattn.system import files
from hierattn.system.console import listing, say
from hierattn.system.errors import UserError


@dataclass(frozen=True)
class BoxedImage:
    id: str
    path: Path
    annotations: list[dict[str, Any]]  # Each with `bbox`, `category_id` and `iscrowd`.


@dataclass(frozen=True)
class BoxData:
    splits: dict[str, list[BoxedImage]]
    categories: dict[int, str]  # In the order of the classes, which count from 1.

    @property
    def fingerprint(self) -> str:
        content = {
            split: [[image.path.name, image.annotations] for image in images] for split, images in self.splits.items()
        }
        return files.digest([content, list(self.categories.items())])


def box_files(data: Data) -> list[Path]:
    return [path for path in text_files(data_root(data), [".json"]) if path.match("instances*.json")]


def read_boxes(data: Data, source: Source, annotations: str | None, only: str | None = None) -> BoxData:
    """The splits are the captions', so the detector never trains on an image that a captioner is tested on."""
    root = data_root(data)
    paths = [named_file(root, annotations)] if annotations else box_files(data)
    if not paths:
        raise UserError(
            f"found no instances*.json in {root}; name a COCO box file with --set detector.annotations=FILE"
        )
    by_name: dict[str, dict[str, list[dict[str, Any]]]] = {}
    categories: dict[int, str] = {}
    for path in paths:
        found, named = read_instances(files.read_json(path), path)
        categories |= named
        for name, boxes in found.items():
            by_name.setdefault(PurePosixPath(name).name, {})[name] = boxes
    splits: dict[str, list[BoxedImage]] = {}
    absent = []
    if only is None:
        say(source.describe())
    owners = Counter(photo.path.name for photos in source.splits.values() for photo in photos if photo.path)
    for split, photos in ({only: source.splits[only]} if only else source.splits).items():
        splits[split] = []
        for photo in photos:
            if photo.path is None:
                raise UserError(f"boxes are matched to photographs, and {photo.name} is missing")
            place = clean_name(photo.path.as_posix())
            same = by_name.get(PurePosixPath(place).name, {})
            # Boxes never go to another image of the same name.
            shared = owners[photo.path.name] > 1
            fitting = [name for name in same if "/" in name or not shared]
            matches = [same[name] for name in fitting if (len(same) == 1 and not shared) or place.endswith(f"/{name}")]
            if len(matches) == 1:
                splits[split].append(BoxedImage(photo.id, photo.path, matches[0]))
            else:
                absent.append(photo.path.name)
        if not any(image.annotations for image in splits[split]):
            example = f", such as {photos[0].id}" if photos else ""
            raise UserError(f"{listing([str(path) for path in paths])} has no box for any {split} image{example}")
    if absent:
        say(f"Left out, since no box file lists them: {listing(absent)}")
    return BoxData(splits, dict(sorted(categories.items())))


def read_instances(content: Any, path: Path) -> tuple[dict[str, list[dict[str, Any]]], dict[int, str]]:
    """From a box file's content to each image's boxes by its file name, and the categories."""
    where = "the top level"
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
