"""A data set whose captions are stored image by image: in files beside the images, or inside them."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from hierattn.app.folders.cells import items_of, text_of
from hierattn.app.folders.descriptions.places import DescriptionReader
from hierattn.app.folders.descriptions.reading import is_sidecar, read_metadata
from hierattn.app.folders.given_splits import split_lists
from hierattn.app.folders.readers.layouts import flatten
from hierattn.app.folders.reading import Entry, OnlyDrafts
from hierattn.app.folders.sidecar_files import SUFFIXES, TEXT_SUFFIXES
from hierattn.app.folders.sidecar_text import captions_in
from hierattn.app.folders.stores.base import Caption
from hierattn.app.folders.stores.sidecar_store import split_off_drafts
from hierattn.app.folders.tables import NotCaptions
from hierattn.data.datasets.report import DRAFT, EMPTY, NO_IMAGE, ReadReport
from hierattn.data.datasets.split_names import split_named
from hierattn.data.text.cleaning import clean_caption, clean_name
from hierattn.system.errors import UserError
from hierattn.system.files import read_json, read_text

#: The value of `data.captions` that chooses them. With an extension, as in `sidecars.txt`, it chooses one kind.
SIDECARS = "sidecars"
JSON_KEYS = ("caption", "captions", "text", "description")


def chosen_suffixes(setting: str | None) -> tuple[str, ...]:
    """The kinds of sidecar that `data.captions` chooses, which is none if it names a caption file."""
    if not setting or Path(setting).stem != SIDECARS or Path(setting).is_file():
        return ()
    return tuple(suffix for suffix in SUFFIXES if Path(setting).suffix.lower() in ("", suffix))


def _is_caption_file(path: Path) -> bool:
    """A whole data set's train.json is no sidecar, even beside a photograph named train.jpg."""
    return path.suffix.lower() == ".json" and bool(split_named(path.stem) or path.stem in ("captions", "metadata"))


def _from_json(path: Path) -> list[str]:
    """As Google Takeout and img2dataset write one for each image."""
    content = read_json(path)
    cells = flatten(content) if isinstance(content, dict) else {}
    value = next(filter(None, map(cells.get, JSON_KEYS)), None)
    return [text for item in items_of(value, str(path)) if isinstance(text := text_of(item), str)]


class Texts(NamedTuple):
    persons: list[str]
    drafts: list[str]


class Sidecars:
    def __init__(self, images: list[Path], root: Path, suffixes: tuple[str, ...] = SUFFIXES) -> None:
        self.images, self.root, self.suffixes = images, root, suffixes
        self._reader = DescriptionReader([root])
        found = {image: [p for p in self._find(image) if not _is_caption_file(p)] for image in images}
        # A single c.json beside c.jpg is more likely to be the caption file of all the images.
        jsons = [path for paths in found.values() for path in paths if path.suffix.lower() == ".json"]
        if len(jsons) == 1 and len(images) > 1 and "." not in jsons[0].stem:
            found = {image: [path for path in paths if path not in jsons] for image, paths in found.items()}
        # An object detector's labels lie beside their images too, and hold only numbers.
        texts = [path for paths in found.values() for path in paths if path.suffix.lower() == ".txt"]
        if re.fullmatch(rb"[\d\s.,eE+-]+", b"".join(path.read_bytes()[:1000] for path in texts[:50])):
            found = {image: [p for p in paths if p.suffix.lower() != ".txt"] for image, paths in found.items()}
        self.by_image = {image: paths for image, paths in found.items() if paths}
        self.paths = {path for paths in self.by_image.values() for path in paths}

    def _find(self, image: Path) -> list[Path]:
        """A raw file's XMP sidecar describes the JPEG file that was taken with it too."""
        finder = self._reader.finder
        raws = finder.raw_files_of(image) if ".xmp" in self.suffixes else []
        found = finder.find(image, self.root, self.suffixes)
        return list(dict.fromkeys(found + [path for raw in raws for path in finder.find(raw, self.root, (".xmp",))]))

    def count(self, with_drafts: bool) -> int:
        """How many images have a caption in a sidecar. One that cannot be read may hold a caption too."""
        count = 0
        for image, paths in self.by_image.items():
            try:
                found = [self._texts(path, image, ReadReport()) for path in paths]
                count += any(texts.persons or (with_drafts and texts.drafts) for texts in found)
            except UserError:
                count += 1
        return count

    def _texts(self, path: Path, image: Path, report: ReadReport) -> Texts:
        """`path` is one of the image's sidecars, or the image itself."""
        if path.suffix.lower() == ".json":
            persons, drafts = _from_json(path), []
        elif path.suffix.lower() in TEXT_SUFFIXES:
            theirs, drafted = split_off_drafts(self._reader.records, path, read_text(path), image)
            persons, drafts = captions_in(theirs), list(drafted)
            if not (persons or drafts):
                report.leave_out(EMPTY, self._name(path), captions=1)
        else:
            captions = self._descriptions(path, image)
            persons = [caption.text for caption in captions if not caption.is_draft][:1]
            drafts = [] if persons else [caption.text for caption in captions][:1]
        return Texts(*([x for text in texts if (x := clean_caption(text, str(path)))] for texts in (persons, drafts)))

    def _descriptions(self, path: Path, image: Path) -> list[Caption]:
        described = self._reader.read(image, read_metadata)
        if path == image:
            return [x for place, found in described.shown().items() if not is_sidecar(place) for x in found]
        place = Path(os.path.abspath(path))
        if place not in described.places:  # It lies in a folder such as captions/.
            described.places[place] = read_metadata(path)
        return described.captions_in(place)

    def _name(self, path: Path) -> str:
        return clean_name(path.relative_to(self.root).as_posix())

    def read(self, with_drafts: bool, report: ReadReport) -> list[Entry]:
        owners: dict[Path, Path] = {}
        found = {image: self._read_sidecars(image, with_drafts, owners, report) for image in self.by_image}
        kinds = sorted({path.suffix.lower() for path in owners})
        has_other_captions = any(found[image].persons for path, image in owners.items() if not is_sidecar(path))
        if ".xmp" in self.suffixes and not has_other_captions:
            lacking = [image for image in self.images if image not in found or not found[image].persons]
            inside = {image: self._texts(image, image, report) for image in lacking}
            inside = {x: texts for x, texts in inside.items() if texts.persons or not any(found.get(x, ()))}
            found |= inside
            if any(texts.persons or (with_drafts and texts.drafts) for texts in inside.values()):
                kinds.append("the images' own metadata")
        captions = []
        for image, texts in found.items():
            drafts = texts.drafts if with_drafts else []
            if texts.drafts and not with_drafts:
                report.leave_out(DRAFT, self._name(image), captions=len(texts.drafts))
            if texts.persons or drafts:
                captions.append(Entry(self._name(image), texts.persons + drafts, drafts))
        if not captions and report.names(DRAFT):
            raise OnlyDrafts(f"the text beside the images in {self.root}")
        if not captions:
            raise NotCaptions(f"no image in {self.root} has a caption in a text file of its own name beside it")
        report.notes.append(f"Read each image's captions from the file beside it: {', '.join(kinds)}.")
        self._count_those_without_an_image(report)
        return captions

    def _read_sidecars(self, image: Path, with_drafts: bool, owners: dict[Path, Path], report: ReadReport) -> Texts:
        """It adds to `owners` the files that it uses. A person's captions win over the drafts in other files."""
        found = {path: self._texts(path, image, report) for path in self.by_image[image]}
        persons = [path for path, texts in found.items() if texts.persons]
        if self._reader.finder.raw_files_of(image):  # The image's own sidecar wins over its raw file's.
            own = [path for path in persons if not is_sidecar(path) or path.stem.casefold() == image.name.casefold()]
            persons = own or persons
        used = persons or [path for path, texts in found.items() if texts.drafts][:1]
        for path in used if persons or with_drafts else []:
            if owners.setdefault(path, image) != image:
                raise UserError(
                    f"{path} could belong to {owners[path]} or {image}; name it {image.name}{path.suffix}, beside that"
                )
            if found[path].persons != found[used[0]].persons:
                raise self._two_kinds(image, used[0], path)
        return found[used[0]] if used else Texts([], [])

    def _two_kinds(self, image: Path, first: Path, second: Path) -> UserError:
        kinds = dict.fromkeys(path.suffix.lower() for path in (first, second))
        settings = " or ".join(f"data.captions={SIDECARS}{kind}" for kind in kinds)
        advice = f"choose with --set {settings}" if len(kinds) > 1 else "move one of them away"
        return UserError(f"{image} has different captions in {self._name(first)} and {self._name(second)}; {advice}")

    def _count_those_without_an_image(self, report: ReadReport) -> None:
        folders = {path.parent for path in self.paths} if ".txt" in self.suffixes else set()
        texts = {path for folder in folders for path in folder.glob("[!.]*.txt")} - self.paths
        for path in sorted(texts - set(split_lists(sorted(texts)))):
            if not re.match("readme|licen", path.name, re.IGNORECASE):
                report.leave_out(NO_IMAGE, self._name(path), captions=1)
