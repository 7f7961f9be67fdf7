"""The labels and the photographs that `score` is given, by the ids of its captions."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from hierattn.data.datasets.boxes import read_instances
from hierattn.data.images.finding import search
from hierattn.data.text.cleaning import clean_id, clean_name
from hierattn.metrics.evidence import Labels
from hierattn.system import files
from hierattn.system.console import listing, say
from hierattn.system.errors import UserError


def read_labels(path: Path, images: Collection[str]) -> Labels:
    """From COCO's boxes, or from `{id: [labels]}`."""
    content = files.read_json(path)
    if isinstance(content, dict) and "annotations" in content:
        boxes, categories = read_instances(content, path)
        by_name = {name: {categories[box["category_id"]] for box in found} for name, found in boxes.items()}
        by_id = {clean_id(item["id"]): by_name[clean_name(item["file_name"])] for item in content["images"]}
        labels = Labels(list(categories.values()), by_name | by_id)
    elif isinstance(content, dict) and all(map(_is_list_of_names, content.values())):
        by_id = {clean_id(image): {name.strip().lower() for name in names} for image, names in content.items()}
        labels = Labels(set().union(*by_id.values()), by_id)
    else:
        raise UserError(f'{path} holds no labels; expected COCO boxes, or {{id: [labels]}} such as {{"1": ["dog"]}}')
    if not (count := sum(image in labels.by_image for image in images)):
        raise UserError(f"{path} labels none of the images, such as {listing(list(images), 2)}")
    if count < len(images):
        say(f"CHAIR counts the {count:,} images that {path} lists, of {len(images):,}.")
    return labels


def _is_list_of_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def find_photographs(folder: Path, images: Collection[str]) -> dict[str, Path]:
    """An id is a file's path in the folder, its name with or without the extension, or the number that ends it."""
    if not folder.is_dir():
        raise UserError(f"--images must be the folder with the photographs, and {folder} is none")
    by_id = defaultdict(list)
    for path in search(folder).images:
        name = PurePosixPath(clean_name(path.relative_to(folder).as_posix()))
        number = name.stem.rpartition("_")[2]
        for key in {str(name), name.name, name.stem, number.lstrip("0") or "0" if number.isdecimal() else name.stem}:
            by_id[key].append(path)
    for image in images:
        if len(by_id[image]) != 1:
            found = f"several: {listing([str(path) for path in by_id[image]])}" if by_id[image] else "none"
            raise UserError(f"the image id {image} must name one photograph in {folder}, and it names {found}")
    return {image: by_id[image][0] for image in images}
