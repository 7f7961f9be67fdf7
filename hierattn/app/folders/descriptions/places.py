"""What a photograph and its XMP sidecars say together, and which of that is a model's draft."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hierattn.app.folders.descriptions import metadata
from hierattn.app.folders.descriptions.metadata import Metadata
from hierattn.app.folders.descriptions.reading import is_sidecar, read_metadata
from hierattn.app.folders.drafts import Mark, text_digest
from hierattn.app.folders.mark_file import DraftRecords
from hierattn.app.folders.sidecar_files import SidecarFinder
from hierattn.app.folders.stores.base import Caption
from hierattn.data.images.finding import RAW_SUFFIXES
from hierattn.data.text.cleaning import one_line
from hierattn.system.errors import UserError

#: IPTC cuts a caption off after this many bytes.
IPTC_LIMIT = 2000


def is_copy(text: str, original: str) -> bool:
    """True also for what is left of the original in IPTC, which may lack some letters and its end."""
    text, original = one_line(text), one_line(original)
    versions = (original, original.encode("cp1252", "replace").decode("cp1252"))
    was_cut = len(text.encode()) > IPTC_LIMIT - 50
    return any(version.startswith(text[:-3]) if was_cut else version == text for version in versions)


@dataclass
class Described:
    """One image's places: its sidecars, then the photograph itself, then its raw file."""

    image: Path
    places: dict[Path, Metadata]
    records: DraftRecords

    def mark_of(self, text: str, path: Path) -> Mark | None:
        """The mark, if the text is a draft. A photo manager may copy a draft to another place without its mark."""
        digest = text_digest(text)
        if any(held.value(metadata.ACCEPTED) == digest for held in self.places.values()):
            return None
        for held in (self.places.get(path, Metadata()), *self.places.values()):
            if mark := Mark.parse(held.value(metadata.DRAFTED_BY)):
                if mark.text == digest or any(mark.fits(x) and is_copy(text, x) for x in held.descriptions()):
                    return mark
        earlier = self.records.mark_of(path, text, self.image)  # Version 1 kept the marks of XMP in the hidden file.
        return earlier if earlier and earlier.version == 1 else None

    def captions_in(self, path: Path) -> list[Caption]:
        """A person's texts come first."""
        held, found = self.places[path], []
        texts = held.descriptions()
        for number, text in enumerate(texts):
            if any(is_copy(text, earlier) for earlier in texts[:number]):
                continue
            if mark := self.mark_of(text, path):
                found.append(Caption(text, True, mark, mark.confidence))
            else:
                found.append(Caption(text, False, Mark.parse(held.value(metadata.DRAFTED_BY))))
        return sorted(found, key=lambda caption: caption.is_draft)

    def shown(self) -> dict[Path, list[Caption]]:
        """The captions that a photo manager shows. What a person wrote or deleted in a sidecar covers the rest."""
        found = {path: self.captions_in(path) for path in self.places}
        sidecars = [path for path in self.places if is_sidecar(path)]
        is_covered = any(self.places[x].is_emptied or any(not c.is_draft for c in found[x]) for x in sidecars)
        deleted = {digest for path in sidecars for digest in self.places[path].value(metadata.DELETED).split()}
        for path in found.keys() - sidecars:
            found[path] = [x for x in found[path] if not is_covered and text_digest(x.text) not in deleted]
        return found

    def persons_captions(self) -> list[Caption]:
        found = (caption for captions in self.shown().values() for caption in captions if not caption.is_draft)
        by_text: dict[str, Caption] = {}
        for caption in found:
            by_text.setdefault(one_line(caption.text), caption)
        return list(by_text.values())


def read_if_valid(path: Path) -> Metadata:
    try:
        return read_metadata(path)
    except UserError:
        return Metadata()  # Writing to it will name the fault.


class DescriptionReader:
    """It needs no ExifTool."""

    def __init__(self, roots: Sequence[Path] = ()) -> None:
        self.finder, self.records = SidecarFinder(), DraftRecords(roots)

    def new_sidecars(self, image: Path) -> list[Path]:
        """digiKam, darktable and Immich read photo.jpg.xmp. Lightroom reads photo.xmp, and only for a raw file."""
        namesakes = self.finder.namesakes(image)
        raws = [path for path in namesakes if path.suffix.lower() in RAW_SUFFIXES]
        by_name, by_stem = image.with_name(f"{image.name}.xmp"), image.with_name(f"{image.stem}.xmp")
        if image.suffix.lower() in RAW_SUFFIXES:
            return [by_name if len(raws) > 1 else by_stem]
        return [by_name, by_stem] if self.finder.raw_files_of(image) else [by_name]

    def files_of(self, image: Path) -> list[Path]:
        image = Path(os.path.abspath(image))
        pictures = [image, *self.finder.raw_files_of(image)]
        sidecars = [path for picture in pictures for path in self.finder.find(picture, image.parent, (".xmp",))]
        sidecars += [path for path in self.new_sidecars(image) if path not in sidecars and os.path.isfile(path)]
        return list(dict.fromkeys([*sidecars, *pictures]))

    def read(self, image: Path, reader: Callable[[Path], Metadata] = read_if_valid) -> Described:
        return Described(image, {path: reader(path) for path in self.files_of(image)}, self.records)
