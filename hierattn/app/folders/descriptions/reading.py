"""Reads the description fields of a photograph or of an XMP sidecar, without ExifTool."""

import contextlib
import hashlib
import mmap
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from defusedxml import ElementTree
from PIL import ExifTags, Image, IptcImagePlugin, PngImagePlugin

from hierattn.app.folders.descriptions import metadata
from hierattn.app.folders.descriptions.metadata import Field, Metadata, decode
from hierattn.data.images import containers
from hierattn.data.images.finding import RAW_SUFFIXES, register_formats
from hierattn.system.errors import UserError

RDF, IPTC_CORE = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}", "{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}"
LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
XMP_PROPERTIES = {
    "{http://purl.org/dc/elements/1.1/}description": metadata.DESCRIPTION,
    "{http://ns.adobe.com/tiff/1.0/}ImageDescription": metadata.TIFF_DESCRIPTION,
    f"{IPTC_CORE}AltTextAccessibility": metadata.ALT_TEXT,
    f"{IPTC_CORE}ExtDescrAccessibility": metadata.LONG_ALT_TEXT,
    **{f"{{{metadata.NAMESPACE}}}{name.partition(':')[2]}": name for name in metadata.OUR_FIELDS},
}
EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
#: Photoshop's numbers for the IPTC data and for its digest; IPTC's for the caption, and the bytes that begin it.
IPTC_RESOURCE, DIGEST_RESOURCE, IPTC_CAPTION, CAPTION_START = 0x0404, 0x0425, (2, 120), b"\x1c\x02\x78"
#: The formats whose XMP Pillow finds. Any other file is searched for a packet, in this much of its start and its end.
KNOWN_FORMATS, SEARCHED_BYTES = ("JPEG", "MPO", "TIFF", "WEBP", "HEIF", "AVIF"), 1 << 20


def is_sidecar(path: Path) -> bool:
    return path.suffix.lower() == ".xmp"


def read_metadata(path: Path) -> Metadata:
    """A sidecar that is not valid raises `UserError`. Of a damaged photograph, it gives what can be read."""
    found = Metadata()
    if is_sidecar(path):
        try:
            packet = path.read_bytes() if path.exists() else b""
            found.fields += xmp_fields(packet) if packet.strip() else []
        except (ElementTree.ParseError, ValueError) as error:
            raise UserError(f"{path}: its XMP data is not valid XML ({error})") from None
        return found
    with contextlib.suppress(OSError, ValueError), path.open("rb") as stream:
        is_png = stream.read(len(containers.PNG_START)) == containers.PNG_START
        if is_png or not _read_with_pillow(stream, found) or path.suffix.lower() in RAW_SUFFIXES:
            content: Any = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            (_read_png if is_png else _search_for_xmp)(content, found)
    return found


def xmp_fields(packet: bytes | str) -> list[Field]:
    """Only the picture's own properties count, and not those nested in a structure such as `xmpMM:Pantry`."""
    root = ElementTree.fromstring(packet.strip(b"\0 \t\r\n") if isinstance(packet, bytes) else packet)
    found = []
    for subject in next(root.iter(f"{RDF}RDF"), []):
        found += [Field(XMP_PROPERTIES[key], text.strip()) for key, text in subject.items() if key in XMP_PROPERTIES]
        for element in subject:
            if name := XMP_PROPERTIES.get(element.tag):
                for item in list(element.iter(f"{RDF}li")) or [element]:
                    language = item.get(LANGUAGE) or metadata.DEFAULT_LANGUAGE
                    found.append(Field(name, "".join(item.itertext()).strip(), language))
    return found


def _add_xmp(packet: bytes | str | None, found: Metadata) -> None:
    with contextlib.suppress(ElementTree.ParseError, ValueError):
        found.fields += xmp_fields(packet) if packet else []


def _add_exif(content: bytes | Image.Image, found: Metadata) -> None:
    with contextlib.suppress(Exception):  # Damaged EXIF data fails in many ways.
        exif = content.getexif() if isinstance(content, Image.Image) else Image.Exif()
        if isinstance(content, bytes):
            exif.load(content)
        if text := exif.get(ExifTags.Base.ImageDescription):
            stored = text.encode("latin-1") if isinstance(text, str) else text  # Pillow took each byte for a letter.
            found.fields.append(Field(metadata.EXIF_DESCRIPTION, decode(stored)))
        if comment := exif.get(ExifTags.Base.XPComment):
            found.fields.append(Field(metadata.WINDOWS_COMMENT, decode(bytes(comment).decode("utf-16-le").encode())))


def _read_with_pillow(stream: Any, found: Metadata) -> bool:
    """False if the file may hold XMP that Pillow does not find."""
    register_formats()
    with contextlib.suppress(Exception), Image.open(stream) as image:  # Each format has errors of its own.
        _add_xmp(image.info.get("xmp"), found)
        segments = [content for _, content in getattr(image, "applist", [])]
        for content in segments:  # Before version 11, Pillow does not put a JPEG's XMP into `info`.
            if content.startswith(b"http://ns.adobe.com/xap/1.0/\0") and "xmp" not in image.info:
                _add_xmp(content.partition(b"\0")[2], found)
        _add_xmp(_extended_xmp(segments), found)
        _add_exif(image, found)
        if isinstance(caption := (IptcImagePlugin.getiptcinfo(image) or {}).get(IPTC_CAPTION), bytes):
            found.fields.append(Field(metadata.IPTC_CAPTION, decode(caption)))
            resources = image.info.get("photoshop", {})
            if IPTC_RESOURCE in resources and DIGEST_RESOURCE in resources:
                digest = hashlib.md5(resources[IPTC_RESOURCE], usedforsecurity=False).digest()
                found.is_iptc_newer = digest != resources[DIGEST_RESOURCE]
        return image.format in KNOWN_FORMATS
    return False


def _extended_xmp(segments: list[bytes]) -> bytes:
    """XMP that outgrows one segment of a JPEG. Each part begins with a digest, the whole length and its own offset."""
    parts = sorted(content.removeprefix(EXTENDED_XMP) for content in segments if content.startswith(EXTENDED_XMP))
    return b"".join(part[40:] for part in parts)


def _read_png(content: Any, found: Metadata) -> None:
    """Pillow reads the chunks that follow the pixels only by decoding those."""
    for keyword, text in _png_texts(content):
        if keyword.startswith("Raw profile type "):  # ImageMagick writes a name, a length and hexadecimal digits.
            with contextlib.suppress(ValueError):
                keyword, text = keyword.split()[-1].lower(), bytes.fromhex(b"".join(text.split()[2:]).decode())
        if keyword in ("XML:com.adobe.xmp", "xmp"):
            _add_xmp(text, found)
        elif keyword in ("exif", "app1"):
            _add_exif(text, found)
        elif keyword in ("iptc", "8bim") and CAPTION_START in text:
            rest = text.partition(CAPTION_START)[2]
            found.fields.append(Field(metadata.IPTC_CAPTION, decode(rest[2 : 2 + int.from_bytes(rest[:2], "big")])))
        elif keyword.lower() == "description":
            found.fields.append(Field(metadata.PNG_DESCRIPTION, decode(text)))


def _png_texts(content: Any) -> Iterator[tuple[str, bytes]]:
    for kind, data in containers.png_chunks(content):
        if kind == b"eXIf":
            yield "exif", bytes(data)
        elif kind in (b"tEXt", b"zTXt", b"iTXt"):
            keyword, _, text = bytes(data).partition(b"\0")
            is_compressed = kind == b"zTXt" or (kind == b"iTXt" and text[:1] == b"\1")
            if kind == b"iTXt":  # Two flags, a language and a translated keyword come first.
                text = text[2:].split(b"\0", 2)[-1]
            elif kind == b"zTXt":
                text = text[1:]
            with contextlib.suppress(zlib.error):
                text = zlib.decompressobj().decompress(text, PngImagePlugin.MAX_TEXT_MEMORY) if is_compressed else text
                yield keyword.decode("latin-1"), text


def _search_for_xmp(content: Any, found: Metadata) -> None:
    """XMP's packets are made to be found in this way, in formats that a reader does not know."""
    for part in (content[:SEARCHED_BYTES], content[max(SEARCHED_BYTES, len(content) - SEARCHED_BYTES) :]):
        if packet := re.search(rb"<x:xmpmeta.*?</x:xmpmeta>", part, re.DOTALL):
            _add_xmp(packet[0], found)
