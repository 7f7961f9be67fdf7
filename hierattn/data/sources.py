"""Data set layouts: which photographs there are, with their captions and splits."""

import dataclasses
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hierattn.config.schema import Data
from hierattn.console import listing, say
from hierattn.data import scenes
from hierattn.data.caption_files import Entry, clean_name, read_captions
from hierattn.errors import UserError
from hierattn.files import digest, read_text
from hierattn.vision.images import find_images

SPLITS = ("train", "val", "test")
CAPTION_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".token", ".txt")
#: A folder with one of these is a run or records that the user keeps beside the photographs.
OUR_OUTPUTS = ("run.json", "detector.json", "manifest.json")
SPLIT_LIST = re.compile(r"(?:flickr_?\d+k\.)?(train|val|dev|validation|test)(?:_?images)?\.txt", re.IGNORECASE)


@dataclass(frozen=True)
class Photo:
    id: str
    name: str  # As in the caption file.
    path: Path | None  # Imported features need no picture.
    captions: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    splits: dict[str, list[Photo]]
    missing: list[str]


def data_root(data: Data) -> Path:
    if data.layout == "scenes":
        return scenes.ensure(data.scenes)
    if data.root is None:
        raise UserError(f"the {data.name} data set needs --root DIR, the folder with its images and captions")
    if Path(data.root).is_file():
        raise UserError(f"--root must be the folder with the images and captions, and {data.root} is a file")
    if not Path(data.root).is_dir():
        raise UserError(f"the data folder {data.root} does not exist")
    return Path(data.root)


def read_source(data: Data, pictures_needed: bool = True) -> Source:
    root = data_root(data)
    if data.captions:
        beside = Path(data.captions)
        entries = read_captions(beside if beside.exists() else root / data.captions)
    elif data.layout == "coco" or any(root.glob("annotations/captions_train201[47].json")):
        entries = _coco_entries(root)
    else:
        entries = _folder_entries(root, data.layout)
    if not any(entry.split for entry in entries):
        _apply_split_lists(entries, root)
    listed = any(entry.split for entry in entries)
    if listed and (unlisted := [entry.name for entry in entries if not entry.split]):
        say(f"Left out {len(unlisted):,} captioned images that are in no split, such as {unlisted[0]}.")
    entries = [
        dataclasses.replace(entry, split="train") if entry.split == "restval" else entry
        for entry in entries
        if entry.captions and (entry.split or not listed) and (data.restval or entry.split != "restval")
    ]
    found, missing = _locate(entries, root, pictures_needed)
    splits: dict[str, list[Photo]] = {split: [] for split in SPLITS}
    for photo, split in found:
        splits[split or "train"].append(photo)
    _fill_empty_splits(splits, data)
    for photos in splits.values():  # Mixed, so that every shard is a fair sample of its split.
        photos.sort(key=lambda photo: digest(photo.id))
    return Source(splits, missing)


def text_files(root: Path) -> list[Path]:
    """Files in `root` and one folder down, which is where downloads unpack their text."""
    tops = [path for path in root.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    tops = [top for top in tops if not any((top / name).exists() for name in OUR_OUTPUTS)]
    below = [path for top in tops if top.is_dir() for path in top.iterdir() if not path.name.startswith(".")]
    return sorted(path for path in tops + below if path.suffix.lower() in CAPTION_SUFFIXES)


def _coco_entries(root: Path) -> list[Entry]:
    files = {path.name: path for path in text_files(root)}
    if "dataset_coco.json" in files:
        return read_captions(files["dataset_coco.json"])
    for year in ("2014", "2017"):
        if all(f"captions_{part}{year}.json" in files for part in ("train", "val")):
            say(f"No dataset_coco.json (the Karpathy split) in {root}: validating and testing on parts of val{year}.")
            train, val = (read_captions(files[f"captions_{part}{year}.json"]) for part in ("train", "val"))
            val.sort(key=lambda entry: digest(entry.id))
            held = min(5000, len(val) // 2)
            for entry in train:
                entry.name, entry.split = f"train{year}/{entry.name}", "train"
            for index, entry in enumerate(val):
                entry.name = f"val{year}/{entry.name}"
                entry.split = "val" if index < held else "test" if index < 2 * held else "restval"
            return train + val
    raise UserError(f"{root} has neither dataset_coco.json nor annotations/captions_train2014.json (or 2017)")


def _folder_entries(root: Path, layout: str) -> list[Entry]:
    files = [path for path in text_files(root) if not SPLIT_LIST.fullmatch(path.name)]
    per_split = [
        p for p in files if p.stem == "metadata" and SPLIT_LIST.fullmatch(f"{p.parent.name}.txt") and p.parent != root
    ]
    if per_split:  # Hugging Face's image folders: train/metadata.jsonl, test/metadata.jsonl.
        return [
            dataclasses.replace(
                entry, name=f"{path.parent.name}/{entry.name}", split=_split_of(f"{path.parent.name}.txt")
            )
            for path in per_split
            for entry in read_captions(path)
        ]
    patterns = [r"caption|metadata|token|^dataset|^results|annotation", r"\.(jsonl?|[ct]sv)$", r"^(?!readme|licen)"]
    if layout == "flickr":
        patterns = [r"^dataset_flickr", r"(?<!lemma)\.token", *patterns]
    for pattern in patterns:
        matches = [path for path in files if re.search(pattern, path.name, re.IGNORECASE)]
        if len(matches) == 1:
            return read_captions(matches[0])
        if matches:
            names = listing([str(path.relative_to(root)) for path in matches])
            raise UserError(f"{root} has several caption files ({names}); choose with --set data.captions=FILE")
    raise UserError(f"found no caption file in {root}; name one with --set data.captions=FILE")


def _split_of(file_name: str) -> str | None:
    match = SPLIT_LIST.fullmatch(file_name)
    return match and {"dev": "val", "validation": "val"}.get(match[1].lower(), match[1].lower())


def _apply_split_lists(entries: list[Entry], root: Path) -> None:
    by_key = defaultdict(list)
    for entry in entries:
        name = PurePosixPath(entry.name.casefold())
        for key in {str(name), name.name, name.stem} if name.stem.count(".") == 0 else {str(name), name.name}:
            by_key[key].append(entry)
    listed = set()
    for path in text_files(root):
        if split := _split_of(path.name):
            names = [clean_name(line).casefold() for line in read_text(path).split("\n") if line.strip()]
            members = [e for name in names for e in by_key.get(name) or by_key.get(PurePosixPath(name).name, [])]
            if not members:
                raise UserError(f"{path} lists no image that has a caption; it should hold one file name a line")
            for entry in members:
                if entry.split not in (None, split):
                    raise UserError(f"{path}: {entry.name} is in two splits, {entry.split} and {split}")
                entry.split = split
            listed.add(split)
    if listed and "train" not in listed:
        for entry in entries:
            entry.split = entry.split or "train"


def _locate(entries: list[Entry], root: Path, needed: bool) -> tuple[list[tuple[Photo, str | None]], list[str]]:
    """Matches names to files: by path, else by the end of the path, else in any case or by stem."""
    images = find_images(root)
    if needed and not images:
        raise UserError(f"found no images in {root}, where the captions name {entries[0].name}")
    by_name = defaultdict(list)
    for path in images:
        relative = clean_name(path.relative_to(root).as_posix())
        for key in (PurePosixPath(relative).name, PurePosixPath(relative).stem):
            by_name[key.casefold()].append((relative, path))
    found: dict[str, tuple[Photo, str | None]] = {}
    missing = []
    for entry in entries:
        named = by_name.get(PurePosixPath(entry.name).name.casefold(), [])
        matches = (
            [m for m in named if m[0] == entry.name]
            or [m for m in named if f"/{m[0]}".endswith(f"/{entry.name}") or entry.name.endswith(f"/{m[0]}")]
            or [m for m in named if f"/{m[0]}".casefold().endswith(f"/{entry.name}".casefold())]
            # A bare name matches in any folder, but a/1.jpg is never taken for b/1.jpg.
            or [m for m in named if "/" not in entry.name or re.match(r"/|[A-Za-z]:/|https?:", entry.name)]
        )
        if len(matches) > 1:
            raise UserError(
                f"{entry.name} could be {matches[0][0]} or {matches[1][0]}; give its folder in the caption file"
            )
        if needed and not matches:
            missing.append(entry.name)
            continue
        relative, file = matches[0] if matches else (entry.name, None)
        photo, split = found.get(relative, (Photo(entry.id or relative, entry.name, file, ()), entry.split))
        if split != entry.split:
            raise UserError(f"{relative} is in two splits, {split} and {entry.split}")
        found[relative] = dataclasses.replace(photo, captions=photo.captions + tuple(entry.captions)), split
    if not found:
        raise UserError(
            f"no caption matches an image in {root}: the captions name {entries[0].name}, "
            f"and the folder has {images[0].relative_to(root)}"
        )
    return list(found.values()), missing


def _fill_empty_splits(splits: dict[str, list[Photo]], data: Data) -> None:
    """A seeded split by image, which does not depend on the order of the caption file."""
    train = sorted(splits["train"], key=lambda photo: digest([data.split_seed, photo.id]))
    held = min(5000, max(1, round(len(train) * data.held_out)))
    for split in ("test", "val"):
        if not splits[split]:
            splits[split], train = train[:held], train[held:]
    if not train:
        raise UserError("too few captioned images: training, validation and test each need at least one")
    splits["train"] = train
