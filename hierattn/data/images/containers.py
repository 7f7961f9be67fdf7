"""Walks the parts of an image file without decoding it. Pillow has no call that tells pixel data from metadata.

A damaged file raises `ValueError` or `struct.error`.
"""

import struct
from collections.abc import Iterator

JPEG_START, PNG_START = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
START_OF_SCAN, END_OF_IMAGE = 0xDA, b"\xff\xd9"
#: The types of the items of a HEIC or AVIF file that hold EXIF, XMP and other metadata.
METADATA_ITEMS = (b"Exif", b"mime", b"uri ")


def is_webp(content: bytes) -> bool:
    return content[:4] == b"RIFF" and content[8:12] == b"WEBP"


def is_heif(content: bytes) -> bool:
    """HEIC and AVIF files have the same structure."""
    return content[4:8] == b"ftyp" and any(brand in content[8:64] for brand in (b"mif1", b"heic", b"avif"))


def jpeg_parts(content: bytes) -> tuple[list[bytes], bytes]:
    """The tables and scans that make the picture, and whatever follows its end, such as a motion photo's clip."""
    parts: list[bytes] = []
    place = 2
    while True:
        while content[place : place + 2] == b"\xff\xff":  # A marker may be padded.
            place += 1
        lead, marker, length = struct.unpack_from(">BBH", content, place)
        if lead != 0xFF:
            raise ValueError("a segment lacks its marker")
        if marker == START_OF_SCAN:
            scans, _, trailer = content[place:].partition(END_OF_IMAGE)
            return [*parts, scans], trailer
        if marker < 0xE0:  # The markers from here on are applications' segments and comments.
            parts.append(content[place : place + 2 + length])
        place += 2 + length


def png_chunks(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's type and data."""
    place, kind = len(PNG_START), b""
    while place + 8 <= len(content) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", content, place)
        yield kind, memoryview(content)[place + 8 : place + 8 + length]
        place += 12 + length


def webp_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    place = 12
    while place + 8 <= len(content):
        kind, length = struct.unpack_from("<4sI", content, place)
        yield kind, content[place + 8 : place + 8 + length]
        place += 8 + length + length % 2


def boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each box's type and data, in a HEIC or AVIF file or inside one of its boxes."""
    place = 0
    while place + 8 <= len(content):
        (length, kind), header = struct.unpack_from(">I4s", content, place), 8
        if length == 1:
            (length,), header = struct.unpack_from(">Q", content, place + 8), 16
        length = length or len(content) - place
        yield kind, content[place + header : place + length]
        place += length


def heif_image_items(content: bytes) -> Iterator[bytes]:
    """The coded tiles and pictures. The box `iinf` gives each item's type, and `iloc` says where its data lies."""
    meta = dict(boxes(dict(boxes(content)).get(b"meta", b"")[4:]))
    if b"iinf" not in meta or b"iloc" not in meta:
        raise ValueError("the file lists no items")
    types = {}
    for _, entry in boxes(meta[b"iinf"][8 if meta[b"iinf"][0] else 6 :]):
        item, kind = struct.unpack_from(">H2x4s" if entry[:1] == b"\x02" else ">I2x4s", entry, 4)
        types[item] = kind
    table, place = meta[b"iloc"], 0

    def take(size: int) -> int:
        nonlocal place
        if (place := place + size) > len(table):
            raise ValueError("the table of items is cut short")
        return int.from_bytes(table[place - size : place], "big")

    version = take(4) >> 24
    (offset_size, length_size), (base_size, index_size) = divmod(take(1), 16), divmod(take(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(take(id_size)):
        item = take(id_size)
        is_in_file = version == 0 or take(2) % 16 == 0
        take(2)  # This would name another file.
        base = take(base_size)
        for _ in range(take(2)):
            take(index_size if version else 0)
            start, length = base + take(offset_size), take(length_size)
            if is_in_file and types.get(item) not in METADATA_ITEMS:
                yield content[start : start + length]
