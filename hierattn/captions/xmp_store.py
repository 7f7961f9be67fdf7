"""The caption stores that photo managers read: XMP in a file beside the photograph, or inside it."""

import dataclasses
import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from hierattn import files
from hierattn.captions import metadata
from hierattn.captions.drafts import Mark, text_digest
from hierattn.captions.exiftool import EMPTY_PACKET, MetadataError, require_exiftool, with_description
from hierattn.captions.sidecar_store import SidecarStore
from hierattn.captions.store import Caption, Draft
from hierattn.errors import UserError
from hierattn.images.finding import RAW_SUFFIXES
from hierattn.images.pixels import load_image

#: The formats that ExifTool writes and Pillow reads the XMP of.
EMBEDDABLE = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".avif"}


def _is_xmp(path: Path) -> bool:
    return path.suffix.lower() == ".xmp"


class XmpDescriptions(SidecarStore):
    """Reads both places. A person's description in either keeps a draft out of the other."""

    def _paths(self, image: Path) -> list[Path]:
        image = Path(os.path.abspath(image))
        new, found = self._sidecar_name(image), self._finder.find(image, image.parent, (".xmp",))
        return [*found, *([new] if new not in found and os.path.isfile(new) else []), image]

    def _sidecar_name(self, image: Path) -> Path:
        """Lightroom reads photo.xmp, and only for raw files. digiKam, darktable and Immich read photo.jpg.xmp."""
        is_raw = image.suffix.lower() in RAW_SUFFIXES and not self._finder.shares_its_stem(image)
        return Path(os.path.abspath(image)).with_name(f"{image.stem if is_raw else image.name}.xmp")

    def _read(self, path: Path) -> str:
        if not _is_xmp(path):
            return "".join(metadata.embedded(path)).strip()
        try:
            packet = path.read_bytes().strip() if path.exists() else b""
            return "".join(metadata.from_xmp(packet, path)).strip() if packet else ""
        except UserError:
            return ""  # Writing to it will name the fault.

    def _draft_text(self, draft: Draft) -> str:
        return next(iter(draft.captions))

    def captions(self, image: Path) -> list[Caption]:
        """A draft in the other place does not count, so that this store still gets its own."""
        found = {path: caption for path in self._paths(image) if (caption := self._caption(path, image))}
        own = [caption for path, caption in found.items() if self._is_its_own(path, image)]
        return own + [caption for caption in found.values() if caption not in own and not caption.is_draft]

    def _path_to_change(self, image: Path) -> Path:
        return self._own_path(image)


class XmpStore(XmpDescriptions):
    name = "XMP sidecars"

    def __init__(self, images: Sequence[Path] = ()) -> None:
        require_exiftool()
        super().__init__()
        for image in {image.parent: image for image in images if image.exists()}.values():
            files.check_writable(self._new_path(image))

    def _new_path(self, image: Path) -> Path:
        return self._sidecar_name(image)

    def _is_its_own(self, path: Path, image: Path) -> bool:
        return _is_xmp(path) and super()._is_its_own(path, image)

    def _content_with(self, path: Path, text: str) -> bytes:
        packet = (path.read_bytes().strip() if path.exists() else b"") or EMPTY_PACKET
        try:
            return with_description(packet, packet, text, path)
        except UserError as error:
            raise MetadataError(str(error)) from None


class EmbeddedStore(XmpDescriptions):
    name = "the photographs' own XMP"

    def __init__(self) -> None:
        require_exiftool()
        super().__init__()

    def _new_path(self, image: Path) -> Path:
        return Path(os.path.abspath(image))

    def _is_its_own(self, path: Path, image: Path) -> bool:
        return not _is_xmp(path)

    def _mark_once_written(self, mark: Mark, content: bytes) -> Mark:
        return dataclasses.replace(mark, image=hashlib.sha256(content).hexdigest()[:16])

    def _content_with(self, path: Path, text: str) -> bytes:
        """The result is read back before it may replace the photograph."""
        if path.suffix.lower() not in EMBEDDABLE:
            raise MetadataError(f"{path}: we do not write into a {path.suffix} file; use an XMP sidecar")
        if path.is_symlink() or path.stat().st_nlink > 1 or not os.access(path, os.W_OK):
            raise MetadataError(f"{path}: it is a link or read-only, so it is left as it is; use an XMP sidecar")
        before = path.read_bytes()
        try:
            pixels = load_image(io.BytesIO(before))
            after = with_description(before, _packet_in(before), text, path)
            written = "".join(metadata.xmp_property(_packet_in(after) or EMPTY_PACKET, metadata.DESCRIPTION, path))
            is_sound = text_digest(written) == text_digest(text) and np.array_equal(
                pixels, load_image(io.BytesIO(after))
            )
        except UserError as error:
            raise MetadataError(str(error).replace("the picture", str(path), 1)) from None
        if not is_sound:
            raise MetadataError(f"{path}: it did not read back as it should, so it is left as it was")
        return after


def _packet_in(content: bytes) -> bytes | str | None:
    with Image.open(io.BytesIO(content)) as image:
        return metadata.embedded_packet(image)
