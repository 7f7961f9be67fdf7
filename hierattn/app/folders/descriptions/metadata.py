"""The description fields of one file, in EXIF, IPTC and XMP. The fields have the names that ExifTool gives them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hierattn.app.folders.descriptions.camera_texts import is_from_camera, is_program_data

DESCRIPTION, TIFF_DESCRIPTION = "XMP-dc:Description", "XMP-tiff:ImageDescription"
ALT_TEXT, LONG_ALT_TEXT = "XMP-iptcCore:AltTextAccessibility", "XMP-iptcCore:ExtDescrAccessibility"
IPTC_CAPTION, EXIF_DESCRIPTION = "IPTC:Caption-Abstract", "IFD0:ImageDescription"
WINDOWS_COMMENT, PNG_DESCRIPTION = "IFD0:XPComment", "PNG:Description"
#: The fields that hold a description, in the order in which they count.
DESCRIPTION_FIELDS = (DESCRIPTION, IPTC_CAPTION, EXIF_DESCRIPTION, TIFF_DESCRIPTION, PNG_DESCRIPTION, ALT_TEXT,
                      LONG_ALT_TEXT, WINDOWS_COMMENT)  # fmt: skip
#: Cameras and programs fill these with all kinds of notes, so they are no descriptions. Some photo managers copy the
#: description into them, and such a copy follows a change.
COMMENT_FIELDS = ("ExifIFD:UserComment", "XMP-exif:UserComment", "XMP-acdsee:Notes", "File:Comment", "PNG:Comment")
DEFAULT_LANGUAGE = "x-default"

#: Our own XMP properties. The first is a draft's mark. The second is the digest of a draft that a person has accepted.
#: The third has the digests of the photograph's texts that were deleted in this sidecar, before it got a draft.
NAMESPACE = "urn:hierattn:xmp/1.0/"
DRAFTED_BY, ACCEPTED, DELETED = "XMP-hierattn:DraftedBy", "XMP-hierattn:Accepted", "XMP-hierattn:Deleted"
OUR_FIELDS = (DRAFTED_BY, ACCEPTED, DELETED)


class Field(NamedTuple):
    name: str
    text: str
    language: str = DEFAULT_LANGUAGE


@dataclass
class Metadata:
    fields: list[Field] = field(default_factory=list)
    #: True if a program that knows nothing of XMP has changed the IPTC data, whose stored digest then does not match.
    is_iptc_newer: bool = False

    def value(self, name: str) -> str:
        return next((own.text for own in self.fields if own.name == name), "")

    def descriptions(self) -> list[str]:
        """The different texts that describe the picture, with the one that stands for the file first."""

        def rank(own: Field) -> tuple[int, bool]:
            place = -1 if own.name == IPTC_CAPTION and self.is_iptc_newer else DESCRIPTION_FIELDS.index(own.name)
            return place, own.language != DEFAULT_LANGUAGE

        fields = sorted((own for own in self.fields if own.name in DESCRIPTION_FIELDS and own.text), key=rank)
        texts = dict.fromkeys(own.text for own in fields)
        return [text for text in texts if not (is_from_camera(text) or is_program_data(text))]

    @property
    def is_emptied(self) -> bool:
        """True if the description is there and blank, which is how a photo manager deletes one in a sidecar."""
        return any(own.name == DESCRIPTION for own in self.fields) and not any(
            own.text for own in self.fields if own.name == DESCRIPTION
        )


def decode(content: bytes) -> str:
    """EXIF and IPTC often state no encoding. The Metadata Working Group takes valid UTF-8 as such."""
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
    return text.partition("\0")[0].strip()
