"""Writes a description into XMP, through ExifTool.

ExifTool runs as a program of its own, so its licence does not bind this package. It gets bytes and gives bytes, and
never sees a file's name or writes a file itself.
"""

import shutil
import subprocess
from pathlib import Path

from hierattn.captions import metadata
from hierattn.errors import UserError

EMPTY_PACKET = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about=""/></rdf:RDF></x:xmpmeta>'
)
#: A real photograph takes well under a second.
PATIENCE_SECONDS = 120


class MetadataError(UserError):
    """One file's metadata cannot be written. That file is left as it was."""


def require_exiftool() -> str:
    if not (program := shutil.which("exiftool")):
        raise UserError(
            "writing XMP needs ExifTool; install it with apt install libimage-exiftool-perl, "
            "with brew install exiftool, or from https://exiftool.org"
        )
    return program


def _assignment(tag: str, text: str) -> str:
    """Every sign is written as a numbered character, so that ExifTool takes none of the text as its own syntax."""
    return f"-{tag}=" + "".join(c if c.isascii() and c.isalnum() else f"&#{ord(c)};" for c in text)


def with_description(content: bytes, packet: bytes | str | None, text: str, path: Path) -> bytes:
    """The file's `content` with `text` as its description. `packet` is the XMP that it holds now.

    The alt text follows the description, unless someone has given it other words. Other languages stay.
    """

    def current(name: str) -> str:
        return "".join(metadata.xmp_property(packet, name, path)) if packet else ""

    tags = {"XMP-dc:Description-x-default": text}
    if current(metadata.ALT_TEXT) in ("", current(metadata.DESCRIPTION)):
        tags["XMP-iptcCore:AltTextAccessibility-x-default"] = text
    if toolkit := current(metadata.TOOLKIT):
        tags["XMP-x:XMPToolkit"] = toolkit
    command = [require_exiftool(), "-config", "", "-E", *(_assignment(*pair) for pair in tags.items()), "-"]
    try:
        done = subprocess.run(command, input=content, capture_output=True, timeout=PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        raise MetadataError(f"{path}: ExifTool did not finish with it") from None
    complaint = " ".join(done.stderr.decode(errors="replace").split())
    if done.returncode or not done.stdout or "is not defined" in complaint:
        raise MetadataError(f"{path}: ExifTool cannot write its metadata ({complaint:.200})")
    return done.stdout
