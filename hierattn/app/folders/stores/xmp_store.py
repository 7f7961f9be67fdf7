"""The caption stores that photo managers read: XMP in a file beside the photograph, or inside it."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from hierattn.app.folders.descriptions import metadata
from hierattn.app.folders.descriptions.exiftool import MetadataError, require_exiftool
from hierattn.app.folders.descriptions.places import Described, DescriptionReader, is_copy
from hierattn.app.folders.descriptions.reading import is_sidecar
from hierattn.app.folders.descriptions.writing import MetadataFile
from hierattn.app.folders.drafts import text_digest
from hierattn.app.folders.stores.base import Caption, CaptionStore, Change, Draft, State, first_of, folder_lock
from hierattn.data.images.identity import identify
from hierattn.system import files
from hierattn.system.errors import UserError

#: The formats that ExifTool writes and that we read back.
EMBEDDABLE = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".avif"}


class DescriptionStore(CaptionStore):
    """It reads all of an image's places. A person's description in any of them keeps a draft out of the others."""

    def __init__(self, roots: Sequence[Path] = ()) -> None:
        require_exiftool()
        self._roots = roots
        self.forget()

    def forget(self) -> None:
        self._reader = DescriptionReader(self._roots)

    @abstractmethod
    def _own_files(self, image: Path, places: Sequence[Path]) -> list[Path]:
        """The files that take the image's captions in this store. `places` are those that it has now."""

    def files_of(self, image: Path) -> list[Path]:
        return self._reader.files_of(image)

    def captions(self, image: Path) -> list[Caption]:
        return self._captions(self._reader.read(image))

    def _captions(self, described: Described) -> list[Caption]:
        """A draft counts only once it is in all of this store's own files, so that each gets one."""
        if persons := described.persons_captions():
            return persons
        own = self._own_files(described.image, list(described.places))
        found = [described.captions_in(path) if path in described.places else [] for path in own]
        return [caption for caption in found[0] if caption.is_draft][:1] if all(found) else []

    def put(self, image: Path, draft: Draft) -> bool:
        text = next(iter(draft.captions))
        return self._change(Change(image, None, Caption(text, True, draft.mark_of(text))), is_by_model=True)

    def change(self, changes: Sequence[Change]) -> list[Change]:
        return [change for change in changes if self._change(change)]

    def _change(self, change: Change, is_by_model: bool = False) -> bool:
        image = Path(os.path.abspath(change.image))
        with folder_lock(image.parent):
            places = self.files_of(image)
            own = self._own_files(image, places)
            try:
                opened = {path: MetadataFile(path) for path in dict.fromkeys([*own, *places])}
            except UserError as error:
                raise MetadataError(str(error)) from None
            described = Described(image, {x: opened[x].metadata for x in [*places, *own]}, self._reader.records)
            current = first_of(self._captions(described))
            if is_by_model:
                texts = [caption for path in own for caption in described.captions_in(path)]
                if described.persons_captions() or not all(caption.is_draft for caption in texts):
                    return False
            elif change.would_lose(current):
                return False
            elif change.changes_nothing(current) and all(map(described.captions_in, own)):
                return True
            # A sidecar is shown in the place of the photograph's text, so one that has a description follows too.
            followers = [] if is_by_model else [x for x in self._sidecars_of(image, places) if _has_a_say(opened[x])]
            contents = {}
            for path in dict.fromkeys([*own, *followers]):
                if values := _values(opened[path], described, current, change.new):
                    self._check_writable(path)
                    contents[path] = opened[path].content_with(values)
            identify(image)  # A mark of version 1 names the file as it is now, which the cache then remembers.
            for path, content in contents.items():
                if not files.replace_if_unchanged(path, content, opened[path].version, keeps_date=path == image):
                    return False
            return True

    def _sidecars_of(self, image: Path, places: Sequence[Path]) -> list[Path]:
        """Those of the places that are sidecars of this picture, and of no other."""
        return [path for path in places if is_sidecar(path) and self._reader.finder.is_its_own(path, image)]

    def _check_writable(self, path: Path) -> None:
        if is_sidecar(path):
            return
        if path.suffix.lower() not in EMBEDDABLE:
            raise MetadataError(f"{path}: we do not write into a {path.suffix} file; use --xmp, which writes a sidecar")
        if path.is_symlink() or path.stat().st_nlink > 1 or not os.access(path, os.W_OK):
            raise MetadataError(f"{path}: it is a link or read-only, so it is left as it is; use --xmp")

    def close(self) -> None:
        """Nothing is ever left waiting."""


def _has_a_say(sidecar: MetadataFile) -> bool:
    return bool(sidecar.metadata.descriptions()) or sidecar.metadata.is_emptied


def _values(
    file: MetadataFile, described: Described, old: Caption | None, new: Caption | None
) -> dict[str, str | None]:
    """The tags to write into one of an image's places."""
    path, text = file.path, new.text if new else ""

    def is_outdated(present: str) -> bool:
        return (old is not None and is_copy(present, old.text)) or described.mark_of(present, path) is not None

    values = file.values_for(text, is_outdated)
    ours: dict[str, str | None] = dict.fromkeys((metadata.DRAFTED_BY, metadata.ACCEPTED))
    if new and new.is_draft and new.mark:
        ours[metadata.DRAFTED_BY] = str(new.mark.moved_to(text, described.image))
    elif new and (described.mark_of(text, path) or file.metadata.value(metadata.ACCEPTED) == text_digest(text)):
        ours[metadata.ACCEPTED] = text_digest(text)  # Another place may still have this text's mark.
    inside = [x for other, held in described.places.items() if not is_sidecar(other) for x in held.descriptions()]
    if is_sidecar(path) and inside and not new:  # Only a blank description covers the photograph's own.
        held = (x.text for x in file.metadata.fields if x.name == metadata.DESCRIPTION and x.text)
        if all(map(is_outdated, held)):
            values[f"{metadata.DESCRIPTION}-{metadata.DEFAULT_LANGUAGE}"] = ""
    if is_sidecar(path) and inside and new and new.is_draft:
        ours[metadata.DELETED] = " ".join(text_digest(x) for x in inside if not described.mark_of(x, path)) or None
    return values | {tag: value for tag, value in ours.items() if (value or "") != file.metadata.value(tag)}


class XmpStore(DescriptionStore):
    name = "XMP sidecars"

    def __init__(self, images: Sequence[Path] = (), roots: Sequence[Path] = ()) -> None:
        super().__init__(roots)
        for image in {image.parent: image for image in images}.values():
            if image.exists():
                files.check_writable(self._reader.new_sidecars(image)[0])

    def _own_files(self, image: Path, places: Sequence[Path]) -> list[Path]:
        """The sidecars that it has. With a raw file beside it, both files need one that their readers find."""
        image = Path(os.path.abspath(image))
        present, new = self._sidecars_of(image, places), self._reader.new_sidecars(image)
        names = {path.name.casefold() for path in present}
        lacking = [path for path in new if path.name.casefold() not in names]
        return present + lacking if len(new) > 1 else present or new


class EmbeddedStore(DescriptionStore):
    name = "the photographs' own XMP"

    def _own_files(self, image: Path, places: Sequence[Path]) -> list[Path]:
        return [Path(os.path.abspath(image))]

    def state(self, image: Path) -> State:
        """A description that was deleted only in the sidecar is still in the photograph, and is not written over."""
        state = super().state(image)
        if state in (State.MISSING, State.OUTDATED_DRAFT):
            inside = self._reader.read(image).captions_in(Path(os.path.abspath(image)))
            return state if all(caption.is_draft for caption in inside) else State.PERSONS
        return state
