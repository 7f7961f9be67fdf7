"""The description that a photo manager or a downloader stores with one image: in JSON, XMP or IPTC."""

import contextlib
import re
from pathlib import Path

from defusedxml import ElementTree
from PIL import Image, IptcImagePlugin

from hierattn.captions.cells import items_of, text_of
from hierattn.captions.readers.layouts import flatten
from hierattn.errors import UserError
from hierattn.files import read_json

JSON_KEYS = ("caption", "captions", "text", "description")
DESCRIPTION = "{http://purl.org/dc/elements/1.1/}description"
ALT_TEXT = "{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}AltTextAccessibility"
TOOLKIT = "{adobe:ns:meta/}xmptk"
LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
IPTC_CAPTION = (2, 120)
#: What cameras write in the place of a description.
CAMERA_TEXT = re.compile(r"[A-Z ]*DIGITAL CAMERA|[A-Z]+ DSC|SAMSUNG|default|My beautiful picture|DCIM[\\/].*")


def from_json(path: Path) -> list[str]:
    """As Google Takeout and img2dataset write one for each image."""
    content = read_json(path)
    cells = flatten(content) if isinstance(content, dict) else {}
    value = next(filter(None, map(cells.get, JSON_KEYS)), None)
    return [text for item in items_of(value, str(path)) if isinstance(text := text_of(item), str)]


def from_xmp(packet: bytes | str, path: Path) -> list[str]:
    """Dublin Core's description, in the default language."""
    return _by_a_person(xmp_property(packet, DESCRIPTION, path))


def xmp_property(packet: bytes | str, name: str, path: Path) -> list[str]:
    """The text of a property in the default language, or nothing."""
    try:
        root = ElementTree.fromstring(packet.rstrip(b"\0") if isinstance(packet, bytes) else packet)
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"{path}: its XMP data is not valid XML ({error})") from None
    items = [item for description in root.iter(name) for item in description.iter() if (item.text or "").strip()]
    items.sort(key=lambda item: item.get(LANGUAGE) != "x-default")
    texts = [item.text for item in items] or [x.get(name) for x in root.iter() if x.get(name)]
    return texts[:1]


def embedded_packet(image: Image.Image) -> bytes | str | None:
    return image.info.get("xmp") or image.info.get("XML:com.adobe.xmp")


def embedded(path: Path) -> list[str]:
    """The description inside an image file. A file that cannot be read has none."""
    with contextlib.suppress(Exception), Image.open(path) as image:
        if (packet := embedded_packet(image)) and (found := from_xmp(packet, path)):
            return found
        caption = (IptcImagePlugin.getiptcinfo(image) or {}).get(IPTC_CAPTION)
        return _by_a_person([caption.decode()] if isinstance(caption, bytes) else [])
    return []


def _by_a_person(texts: list[str]) -> list[str]:
    return [text for text in texts if not CAMERA_TEXT.fullmatch(text.strip())]
