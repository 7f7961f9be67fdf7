"""Gives one file a new description, in all the fields that belong in step, and proves that nothing else changes."""

import io
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from hierattn.app.folders.descriptions import exiftool, metadata
from hierattn.app.folders.descriptions.camera_texts import is_from_camera
from hierattn.app.folders.descriptions.exiftool import MetadataError, Tags
from hierattn.app.folders.descriptions.metadata import DEFAULT_LANGUAGE, Field, Metadata
from hierattn.app.folders.descriptions.places import is_copy
from hierattn.app.folders.descriptions.reading import is_sidecar, read_metadata
from hierattn.data.images import containers
from hierattn.data.images.pixels import load_image
from hierattn.system import files
from hierattn.system.errors import UserError

EMPTY_PACKET = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about=""/></rdf:RDF></x:xmpmeta>'
)
KNOWN_FIELDS = (*metadata.DESCRIPTION_FIELDS, *metadata.COMMENT_FIELDS, *metadata.OUR_FIELDS)
#: The XMP fields that hold a text for each language.
TRANSLATED = (metadata.DESCRIPTION, metadata.TIFF_DESCRIPTION, metadata.ALT_TEXT, metadata.LONG_ALT_TEXT,
              "XMP-exif:UserComment")  # fmt: skip
TOOLKIT, STORED_DIGEST, TRUE_DIGEST = "XMP-x:XMPToolkit", "Photoshop:IPTCDigest", "File:CurrentIPTCDigest"
#: The tags that only say where things lie in the file, or which kinds of metadata it has.
LAYOUT = re.compile(
    r"ExifTool:.*|File:(CurrentIPTCDigest|FileType|ExifByteOrder)|RIFF:WebP_Flags|XMP-xmpNote:HasExtendedXMP"
    r"|XMP-x:XMPToolkit|XMP-rdf:About|IPTC\d*:ApplicationRecordVersion|QuickTime:MediaData(Size|Offset)?"
    r"|[^:]*:(Strip|Tile)Offsets|[^:]*:\w*(Image|Thumbnail|JpgFromRaw)(Start|Offset)|MPImage1:MPImageLength"
)
#: The top-level boxes of a plain HEIC or AVIF file. Others may point at places in the file, which would move.
PLAIN_BOXES = {b"ftyp", b"meta", b"mdat", b"free", b"skip"}


def _field_of(tag: str, value: str) -> Field | None:
    tag = re.sub(r"^IPTC\d+:", "IPTC:", tag)  # A file may have several blocks of IPTC.
    for name in KNOWN_FIELDS:
        if tag == name or tag.startswith(f"{name}-"):
            return Field(name, exiftool.text_of(value), tag[len(name) + 1 :] or DEFAULT_LANGUAGE)
    return None


def _tag_of(name: str, language: str = DEFAULT_LANGUAGE) -> str:
    """Without a language, ExifTool would delete the translations."""
    return f"{name}-{language}" if name in TRANSLATED or language != DEFAULT_LANGUAGE else name


class MetadataFile:
    """A photograph or a sidecar as ExifTool sees it. The sidecar need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path, self.version = path, files.version_of(path)
        self.content = path.read_bytes() if self.version else b""
        self.metadata = read_metadata(path)
        if is_sidecar(path) and not self.content.strip():
            self.content = EMPTY_PACKET
        try:
            with exiftool.working_copy(self.content, path.suffix) as copy:
                self.tags = exiftool.read_tags(copy)
        except MetadataError as error:
            raise MetadataError(f"{path}: {error}") from None
        self.metadata.fields += filter(None, (_field_of(tag, value) for tag, value in self.tags))

    def values_for(self, text: str, is_outdated: Callable[[str], bool]) -> dict[str, str | None]:
        """The tags to write for a new description. `is_outdated` says which of the present texts it replaces.

        As the Metadata Working Group asks, EXIF and IPTC never disagree with XMP, and no block of IPTC is created.
        """
        values: dict[str, str | None] = {}
        kept = set()
        for field in self.metadata.fields:
            is_description = field.name in metadata.DESCRIPTION_FIELDS
            if not field.text or field.name in metadata.OUR_FIELDS:
                continue
            if is_outdated(field.text) or (is_description and is_from_camera(field.text)):
                # ExifTool drops a block of EXIF whose last tag is deleted, so those tags are left blank.
                is_exif = field.name.startswith(("IFD0:", "ExifIFD:"))
                values[_tag_of(field.name, field.language)] = text if text or is_exif else None
            else:
                kept.add(_tag_of(field.name, field.language))
        has_iptc = any(tag.startswith("IPTC") for tag, _ in self.tags)
        wanted = [metadata.DESCRIPTION, metadata.ALT_TEXT, *([metadata.IPTC_CAPTION] if has_iptc else [])]
        values |= {_tag_of(name): text for name in wanted if text}
        values = {tag: value for tag, value in values.items() if tag not in kept}
        if metadata.IPTC_CAPTION in values:
            values |= self._iptc_values(text)
        return values

    def _iptc_values(self, text: str) -> dict[str, str | None]:
        tags = dict(self.tags)
        values: dict[str, str | None] = {}
        is_utf8 = exiftool.text_of(tags.get("IPTC:CodedCharacterSet", "")) == "\x1b%G"
        if not is_utf8 and text.encode("cp1252", "ignore").decode("cp1252") != text:
            values[metadata.IPTC_CAPTION] = None  # The block cannot spell it, so readers must take it from XMP.
        if STORED_DIGEST in tags and tags[STORED_DIGEST] == tags.get(TRUE_DIGEST):
            values[STORED_DIGEST] = "new"  # Otherwise readers would prefer all of IPTC to XMP.
        return values

    def content_with(self, values: Mapping[str, str | None]) -> bytes:
        """The file's new content. It raises `MetadataError` if anything but these tags would change."""
        if toolkit := dict(self.tags).get(TOOLKIT):
            values = {**values, TOOLKIT: toolkit}
        try:
            self._refuse_fragile_file()
            with exiftool.working_copy(self.content, self.path.suffix) as copy:
                exiftool.write_tags(copy, values)
                self._compare_tags(exiftool.read_tags(copy), values)
                self._read_back(read_metadata(copy), values)
                content = copy.read_bytes()
            if not is_sidecar(self.path):
                self._compare_pictures(content)
        except UserError as error:
            advice = "" if is_sidecar(self.path) else "; use --xmp, which writes a sidecar"
            cause = str(error).removeprefix("the picture: ")
            raise MetadataError(f"{self.path}: {cause}, so it is left as it was{advice}") from None
        return content

    def _refuse_fragile_file(self) -> None:
        if containers.is_heif(self.content) and {kind for kind, _ in containers.boxes(self.content)} - PLAIN_BOXES:
            raise MetadataError("it holds a clip or other data that writing would break")
        if any(tag.startswith("JUMBF:") for tag, _ in self.tags):
            raise MetadataError("it has content credentials, which any change would break")

    def _compare_tags(self, after: Tags, values: Mapping[str, str | None]) -> None:
        def others(tags: Tags) -> set[tuple[str, str]]:
            """It is a set, since ExifTool may write a PNG's XMP twice, in ImageMagick's form and the standard one."""
            found = set()
            for tag, value in tags:
                field = _field_of(tag, value)
                name = _tag_of(field.name, field.language) if field else tag
                if not (name in values or LAYOUT.fullmatch(tag) or (field and not field.text)):
                    found.add((tag, value))
            return found

        if changed := sorted({tag for tag, _ in others(self.tags) ^ others(after)}):
            raise MetadataError(f"writing would also change {', '.join(changed[:3])}")

    def _read_back(self, written: Metadata, values: Mapping[str, str | None]) -> None:
        found = [(_tag_of(field.name, field.language), field.text) for field in written.fields]
        is_right = all(is_copy(text, values[tag] or "") for tag, text in found if tag in values)
        needed = [tag for tag in (_tag_of(metadata.DESCRIPTION), *metadata.OUR_FIELDS) if values.get(tag)]
        if not is_right or not all(tag in dict(found) for tag in needed):
            raise MetadataError("it did not read back as it should")

    def _compare_pictures(self, content: bytes) -> None:
        if not np.array_equal(load_image(io.BytesIO(self.content)), load_image(io.BytesIO(content))):
            raise MetadataError("writing would change its pixels")
        if content.startswith(containers.JPEG_START):
            if containers.jpeg_parts(content) != containers.jpeg_parts(self.content):
                raise MetadataError("writing would change the clip or other data that follows its picture")
