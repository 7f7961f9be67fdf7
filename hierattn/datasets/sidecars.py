"""A data set whose captions are stored image by image: in files beside the images, or inside them."""

import re
from pathlib import Path

from hierattn.captions import metadata
from hierattn.captions.reading import Entry, OnlyDrafts
from hierattn.captions.report import DRAFT, EMPTY, NO_IMAGE, ReadReport
from hierattn.captions.sidecar_files import SUFFIXES, TEXT_SUFFIXES, SidecarFinder
from hierattn.captions.sidecar_store import SidecarStore
from hierattn.captions.sidecar_text import captions_in
from hierattn.captions.split_names import split_named
from hierattn.captions.tables import NotCaptions
from hierattn.datasets.given_splits import split_lists
from hierattn.errors import UserError
from hierattn.files import read_text
from hierattn.text.cleaning import clean_caption, clean_name

#: The value of `data.captions` that chooses them. With an extension, as in `sidecars.txt`, it chooses one kind.
SIDECARS = "sidecars"


def chosen_suffixes(setting: str | None) -> tuple[str, ...]:
    """The kinds of sidecar that `data.captions` chooses, which is none if it names a caption file."""
    if not setting or Path(setting).stem != SIDECARS or Path(setting).is_file():
        return ()
    return tuple(suffix for suffix in SUFFIXES if Path(setting).suffix.lower() in ("", suffix))


def _is_caption_file(path: Path) -> bool:
    """A whole data set's train.json is no sidecar, even beside a photograph named train.jpg."""
    return path.suffix.lower() == ".json" and bool(split_named(path.stem) or path.stem in ("captions", "metadata"))


class Sidecars:
    def __init__(self, images: list[Path], root: Path, suffixes: tuple[str, ...] = SUFFIXES) -> None:
        self.images, self.root, self.suffixes = images, root, suffixes
        finder, self._store = SidecarFinder(), SidecarStore()
        found = {image: [p for p in finder.find(image, root, suffixes) if not _is_caption_file(p)] for image in images}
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

    def count(self, with_drafts: bool) -> int:
        """How many images have a caption in a sidecar. One that cannot be read may hold a caption too."""
        count = 0
        for image, paths in self.by_image.items():
            try:
                count += any(self._captions(path, image, with_drafts, ReadReport()) for path in paths)
            except UserError:
                count += 1
        return count

    def _captions(self, path: Path, image: Path, with_drafts: bool, report: ReadReport) -> list[str]:
        suffix = path.suffix.lower()
        if suffix not in TEXT_SUFFIXES:
            texts = metadata.from_json(path) if suffix == ".json" else metadata.from_xmp(read_text(path).strip(), path)
            texts = self._unless_drafts(texts, path, image, with_drafts, report)
        elif self._store.draft_mark(path, text := read_text(path), image):
            texts = text.splitlines()
            if not with_drafts:
                report.leave_out(DRAFT, self._name(path), captions=len(texts))
                return []
        elif not (texts := captions_in(text)):
            report.leave_out(EMPTY, self._name(path), captions=1)
        return [caption for text in texts if (caption := clean_caption(text, str(path)))]

    def _unless_drafts(
        self, texts: list[str], path: Path, image: Path, with_drafts: bool, report: ReadReport
    ) -> list[str]:
        """The description that `path` holds, unless a model wrote it and drafts are not wanted."""
        if texts and not with_drafts and self._store.draft_mark(path, texts[0], image):
            report.leave_out(DRAFT, self._name(path), captions=1)
            return []
        return texts

    def _name(self, path: Path) -> str:
        return clean_name(path.relative_to(self.root).as_posix())

    def read(self, with_drafts: bool, report: ReadReport) -> list[Entry]:
        captions: dict[Path, list[str]] = {}
        owners: dict[Path, Path] = {}
        for image, paths in self.by_image.items():
            found = {path: texts for path in paths if (texts := self._captions(path, image, with_drafts, report))}
            for path, texts in found.items():
                if owners.setdefault(path, image) != image:
                    raise UserError(
                        f"{path} could belong to {owners[path]} or {image}; name it {image.name}{path.suffix}, "
                        "beside that"
                    )
                if captions.setdefault(image, texts) != texts:
                    raise self._two_kinds(image, next(iter(found)), path)
        kinds = sorted({path.suffix.lower() for path in owners})
        if ".xmp" in self.suffixes and set(kinds) <= {".xmp"}:
            inside = {image: metadata.embedded(image) for image in self.images if image not in captions}
            inside = {x: self._unless_drafts(texts, x, x, with_drafts, report) for x, texts in inside.items()}
            inside = {image: [clean_caption(x, str(image)) for x in texts] for image, texts in inside.items() if texts}
            captions |= inside
            kinds += ["the images' own metadata"] if inside else []
        if not captions and report.names(DRAFT):
            raise OnlyDrafts(f"the text beside the images in {self.root}")
        if not captions:
            raise NotCaptions(f"no image in {self.root} has a caption in a text file of its own name beside it")
        report.notes.append(f"Read each image's captions from the file beside it: {', '.join(kinds)}.")
        self._count_those_without_an_image(report)
        return [Entry(self._name(image), texts) for image, texts in captions.items()]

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
