"""Finding the captions in a data set's folder."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from hierattn.captions.reading import UNREAD_FORMATS, Entry, read_captions
from hierattn.captions.report import EMPTY, NO_IMAGE, ReadReport
from hierattn.captions.split_names import SEEDED, split_mentioned, splits_named
from hierattn.captions.tables import NotCaptions
from hierattn.config.schema import Data
from hierattn.console import listing, say
from hierattn.datasets.given_splits import split_lists
from hierattn.errors import UserError
from hierattn.files import digest, read_text
from hierattn.text.cleaning import clean_caption, clean_name

CAPTION_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".token", ".txt", ".xlsx", ".xlsm", *UNREAD_FORMATS)
#: A folder with one of these is a run or records that the user keeps beside the photographs.
OUR_OUTPUTS = ("run.json", "detector.json", "manifest.json")
#: The value of `data.captions` that chooses the text files beside the images.
SIDECARS = "sidecars"
#: Names to try, the likeliest first.
PATTERNS = [r"caption|metadata|token|^dataset|^results|annotation", r"\.(jsonl?|[ct]sv|xls[xm])$", r"^(?!readme|licen)"]
FLICKR_PATTERNS = [r"^dataset_flickr", r"(?<!lemma)\.token"]


def text_files(root: Path, suffixes: Sequence[str] = CAPTION_SUFFIXES) -> list[Path]:
    """Files in `root` and one folder down, which is where downloads unpack their text."""
    tops = [path for path in root.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    tops = [top for top in tops if not any((top / name).exists() for name in OUR_OUTPUTS)]
    below = [path for top in tops if top.is_dir() for path in top.iterdir() if not path.name.startswith(".")]
    return sorted(path for path in tops + below if path.suffix.lower() in suffixes and not path.name.startswith("~$"))


def named_file(root: Path, setting: str) -> Path:
    """The setting was made absolute from the working directory. The root is tried after that."""
    path = Path(setting)
    if not path.exists() and path.is_relative_to(Path.cwd()) and (root / path.relative_to(Path.cwd())).exists():
        return root / path.relative_to(Path.cwd())
    return path


def is_coco(root: Path, data: Data) -> bool:
    return data.layout == "coco" or any(root.glob("annotations/captions_train201[47].json"))


def find_entries(root: Path, images: list[Path], data: Data, report: ReadReport) -> tuple[list[Entry], list[Path]]:
    """Also returns the text files that were not read, among which may be lists of the splits."""
    beside = _sidecars(images, root)
    taken = set(beside.values())
    files = {*text_files(root), *(p for f in {image.parent for image in images} for p in f.glob("metadata.*"))}
    files = {path for path in files - taken if path.suffix.lower() in CAPTION_SUFFIXES}
    if data.captions and Path(data.captions).name == SIDECARS and not Path(data.captions).is_file():
        return _read_sidecars(beside, root, report), sorted(files)
    if data.captions:
        path = named_file(root, data.captions)
        return read_captions(path, data, report), sorted(files - {path})
    if is_coco(root, data):
        return coco_entries(root, lambda path: read_captions(path, data, report), report), []
    try:
        found = _caption_files(sorted(files), root, images, data)
    except NotCaptions:
        if not beside:
            raise
        return _read_sidecars(beside, root, report), sorted(files)
    choice = f"--set data.captions={next(iter(found)).relative_to(root)} or data.captions={SIDECARS}"
    if 2 * len(beside) >= len(images) > 0:
        raise UserError(f"{root} has a caption file, and a text file beside each image too; choose with {choice}")
    if beside:
        report.notes.append(f"Not read: text files beside {len(beside):,} images. Choose with {choice}.")
    return _joined(found, root, images, data, report), sorted(files - set(found))


def _sidecars(images: list[Path], root: Path) -> dict[Path, Path]:
    """For photo.jpg: photo.txt, photo.jpg.txt or photo.caption, beside it or in a folder named captions."""
    listed: dict[Path, dict[str, Path]] = {}
    found = {}
    for image in images:
        for folder in (image.parent, root / "captions"):
            if folder not in listed:
                texts = (p for p in folder.glob("*") if p.suffix.lower() in (".txt", ".caption"))
                listed[folder] = {clean_name(path.name).casefold(): path for path in texts}
            names = (
                clean_name(name).casefold()
                for name in (f"{image.name}.txt", f"{image.stem}.txt", f"{image.stem}.caption")
            )
            if image not in found and (path := next(filter(None, map(listed[folder].get, names)), None)):
                found[image] = path
    # An object detector's labels lie beside their images too, and hold only numbers.
    first = b"".join(path.read_bytes()[:1000] for path in list(found.values())[:50])
    return {} if re.fullmatch(rb"[\d\s.,eE+-]+", first) else found


def _read_sidecars(beside: dict[Path, Path], root: Path, report: ReadReport) -> list[Entry]:
    if not beside:
        raise UserError(f"no image in {root} has a text file of its own name beside it")
    report.notes.append("Read the text file beside each image: each line is a caption.")
    entries, owners = [], dict[Path, Path]()
    for image, path in beside.items():
        if owners.setdefault(path, image) != image:
            raise UserError(f"{path} could belong to {owners[path]} or {image}; name it {image.name}.txt, beside that")
        captions = [text for line in read_text(path).split("\n") if (text := clean_caption(line, str(path)))]
        entries.append(Entry(clean_name(image.relative_to(root).as_posix()), captions))
        if not captions:
            report.leave_out(EMPTY, str(path.relative_to(root)), captions=1)
    texts = {path for folder in {path.parent for path in owners} for path in folder.glob("[!.]*.txt")} - set(owners)
    for path in sorted(texts - set(split_lists(sorted(texts)))):
        if not re.match("readme|licen", path.name, re.IGNORECASE):
            report.leave_out(NO_IMAGE, str(path.relative_to(root)), captions=1)
    return entries


Read = tuple[list[Entry], ReadReport]


def _caption_files(files: list[Path], root: Path, images: list[Path], data: Data) -> dict[Path, Read]:
    """The likeliest files that hold captions of these images, and those for the other splits."""
    known = {clean_name(name).casefold() for image in images for name in (image.name, image.stem)}
    marks = splits_named(_label(path, root) for path in files)
    read: dict[Path, Read] = {}
    refusals: dict[Path, UserError] = {}

    def names_an_image(path: Path) -> bool:
        if path not in read and path not in refusals:
            try:
                report = ReadReport()
                read[path] = read_captions(path, data, report), report
            except NotCaptions as error:
                refusals[path] = error
            except UserError as error:
                if re.search("caption|token", path.name, re.IGNORECASE) or path.suffix.lower() in (".csv", ".jsonl"):
                    raise
                refusals[path] = error
        entries = read[path][0] if path in read else []
        return any(not known or PurePosixPath(entry.name).name.casefold() in known for entry in entries)

    for pattern in FLICKR_PATTERNS + PATTERNS if data.layout == "flickr" else PATTERNS:
        matches = [path for path in files if re.search(pattern, path.name, re.IGNORECASE)]
        if found := list(filter(names_an_image, matches)):
            if _label(found[0], root) in marks:
                found += [p for p in files if p not in found and _label(p, root) in marks and names_an_image(p)]
            return {path: read[path] for path in found}
        if any("caption" in path.name.lower() for path in matches):
            # A file with such a name is meant to hold the captions, so its error is reported and no other file is
            # tried.
            break
    lists = [path for path in refusals if path.suffix.lower() == ".txt" and _label(path, root) in marks]
    if errors := [error for path, error in refusals.items() if path not in lists]:
        if not any("caption" in path.name.lower() for path in read):
            raise errors[0]
    if read and not _sidecars(images, root):
        # The error from matching will show one name from the file and one from the folder.
        return dict([next(iter(read.items()))])
    raise NotCaptions(f"found no caption file in {root}; name one with --set data.captions=FILE")


def _label(path: Path, root: Path) -> str:
    return path.relative_to(root).with_suffix("").as_posix()


def _joined(found: dict[Path, Read], root: Path, images: list[Path], data: Data, report: ReadReport) -> list[Entry]:
    """Several files are one data set if they differ only in their split, or each lies with its own images."""
    labels = {path: _label(path, root) for path in found}
    marks = splits_named(labels.values())
    splits = {path: marks.get(label) or split_mentioned(path.stem) for path, label in labels.items()}
    folders = {folder for image in images for folder in image.parents}
    confined = len({path.parent for path in found} & folders - {root}) == len(found)
    by_split = None not in splits.values() and len(set(splits.values())) == len(found)
    if len(found) > 1 and not by_split and not (confined and len({path.name for path in found}) == 1):
        names = listing([str(path.relative_to(root)) for path in found])
        raise UserError(f"{root} has several caption files ({names}); choose with --set data.captions=FILE")
    joined = []
    for path, (entries, own) in found.items():
        report.add(own)
        split = splits[path] if len(found) > 1 and by_split and data.splits != SEEDED else None
        joined += [dataclasses.replace(entry, split=entry.split or split, confined=confined) for entry in entries]
        if split:
            report.origins.setdefault(split, str(path.relative_to(root)))
    ids = [entry.id for entry in joined if entry.id is not None]
    unique = len(found) == 1 or len(set(ids)) == len(ids)
    return joined if unique else [dataclasses.replace(entry, id=None) for entry in joined]


def coco_entries(root: Path, read: Callable[[Path], list[Entry]], report: ReadReport) -> list[Entry]:
    files = {path.name: path for path in text_files(root)}
    if "dataset_coco.json" in files:
        return read(files["dataset_coco.json"])
    for year in ("2014", "2017"):
        if all(f"captions_{part}{year}.json" in files for part in ("train", "val")):
            say(f"No dataset_coco.json (the Karpathy split) in {root}: validating and testing on parts of val{year}.")
            train, val = (read(files[f"captions_{part}{year}.json"]) for part in ("train", "val"))
            val.sort(key=lambda entry: digest(entry.id))
            held = min(5000, len(val) // 2)
            for entry in train:
                entry.name, entry.split = f"train{year}/{entry.name}", "train"
            for index, entry in enumerate(val):
                entry.name = f"val{year}/{entry.name}"
                entry.split = "val" if index < held else "test" if index < 2 * held else "restval"
            report.origins |= {"train": f"train{year}", "val": f"a part of val{year}", "test": f"a part of val{year}"}
            return train + val
    raise UserError(f"{root} has neither dataset_coco.json nor annotations/captions_train2014.json (or 2017)")
