"""The papers' data sets as they are published, and any plain list of images in the same forms.

These are Karpathy's JSON, COCO's JSON, and Flickr's token file with its three lists. The application reads the same
files with the same result, and also the many other forms in which people keep captions.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hierattn.config.schema import Data
from hierattn.data.datasets.photo import Photo, Splits
from hierattn.data.datasets.report import NO_IMAGE, NO_SPLIT, ReadReport
from hierattn.data.datasets.split_names import SPLITS
from hierattn.data.images.finding import search
from hierattn.data.images.identity import identify
from hierattn.data.text.cleaning import clean_caption, clean_id
from hierattn.system.errors import UserError
from hierattn.system.files import read_json, read_text

CAPTION_FILES = ("dataset_*.json", "Flickr8k.token.txt", "results_20130124.token", "captions.json")


class Listed(NamedTuple):
    name: str
    captions: list[str]
    split: str | None = "train"
    id: str | None = None


def _from_json(path: Path) -> Iterator[Listed]:
    content, annotated = read_json(path), defaultdict(list)
    for annotation in content.get("annotations", []):
        annotated[annotation["image_id"]].append(annotation["caption"])
    for image in content["images"]:
        if "sentences" not in image:
            yield Listed(image["file_name"], annotated[image["id"]], id=clean_id(image["id"]))
            continue
        name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
        number = clean_id(image.get("cocoid", image.get("imgid", "")))
        yield Listed(name, [sentence["raw"] for sentence in image["sentences"]], image["split"], number or None)


def _from_tokens(path: Path) -> Iterator[Listed]:
    captions = defaultdict(list)
    for line in filter(str.strip, read_text(path).splitlines()):
        name, _, caption = line.partition("\t")
        captions[name.rpartition("#")[0]].append(caption)
    lists = {
        split: path.with_name(f"Flickr_8k.{word}Images.txt")
        for split, word in zip(SPLITS, ("train", "dev", "test"), strict=True)
    }
    splits = {name: split for split, file in lists.items() if file.exists() for name in read_text(file).split()}
    return (Listed(name, texts, splits.get(name) if splits else "train") for name, texts in captions.items())


def read_published(root: Path, data: Data, read_files: bool) -> tuple[Splits, ReadReport]:
    """Without `read_files`, no image gets a digest."""
    named = [Path(data.captions)] if data.captions else [x for name in CAPTION_FILES for x in sorted(root.glob(name))]
    if not named:
        raise UserError(f"{root} has none of {', '.join(CAPTION_FILES)}")
    try:
        listed = list(_from_json(named[0]) if named[0].suffix == ".json" else _from_tokens(named[0]))
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"{named[0]} is neither Karpathy's JSON nor COCO's") from None
    report, images = ReadReport([f"Read {named[0]}."]), {path.name: path for path in search(root).images}
    splits: Splits = {split: [] for split in SPLITS}
    for name, captions, split, number in listed:
        path = root / name if (root / name).is_file() else images.get(name)
        split = "train" if split == "restval" and data.restval else split
        if split not in SPLITS or not (path or data.is_imported):
            report.leave_out(NO_IMAGE if split in SPLITS else NO_SPLIT, name, bool(path), len(captions))
        elif texts := tuple(filter(None, (clean_caption(text, name) for text in captions))):
            identity = identify(path) if path and read_files else None
            content, picture = (identity.file, identity.picture) if identity else (None, None)
            image_id = number or (path.relative_to(root).as_posix() if path else name)
            splits[str(split)].append(Photo(image_id, name, path, texts, content, picture))
    return splits, report
