"""What cameras and programs write in the place of a description.

A draft replaces such a text, so each is given exactly. Whatever merely resembles one is a person's.
"""

import re

CAMERA_TEXTS = {
    "DIGITAL CAMERA", "Digital Camera", "Digital StillCamera", "Digital Still Camera", "Digital image",
    "GEDSC DIGITAL CAMERA", "KODAK Digital Still Camera", "KONICA MINOLTA DIGITAL CAMERA", "MINOLTA DIGITAL CAMERA",
    "OLYMPUS DIGITAL CAMERA", "SANYO DIGITAL CAMERA", "SONY DSC", "SAMSUNG", "SAMSUNG CSC", "SAMSUNG TECHWIN",
    "SAMSUNG CAMERA PICTURES", "SAMSUNG DIGITAL CAMERA", "<SAMSUNG DIGITAL CAMERA>", "SAMSUNG DIGIMAX",
    "TOSHIBA Exif JPEG", "Exif_JPEG_PICTURE", "Exif_JPEG_420", "Exif_JPEG_422", "My beautiful picture", "default",
    "Created with GIMP", "LEAD Technologies Inc. V1.01",
    # Huawei's phones write the mode that the picture was taken in.
    "dav", "cof", "mde", "sdr", "hdr", "btr", "bty", "fbt", "ptr", "rbt", "oznor",
}  # fmt: skip
_SAMSUNG_MODEL = r"(?:(?:Samsung|SAMSUNG|KENOX|Kenox|Digimax|VLUU) +)?(?:Cyber )?[A-Za-z#]{0,2}\d\w*(?: HD| PMP| MP3)?"
CAMERA_PATTERNS = re.compile(
    # One camera under its names in several countries, as in <KENOX S9 / Samsung S9>.
    rf"(?=<|.*/)(?=.*(?:Samsung|SAMSUNG|KENOX|Digimax|VLUU))<? *{_SAMSUNG_MODEL}(?: *[/,] *{_SAMSUNG_MODEL})* *>?"
    # The file's path on the card, from GoPro and DJI.
    r"|DCIM[\\/]\d{3}\w+(?:[\\/][\w.]*)?"
    r"|Processed with VSCO(?:cam)?(?: with \w+ preset)?"
)
#: Microscopes and scientific libraries keep their own data in a TIFF file's description.
PROGRAM_DATA = re.compile(r'\{\s*"|<\?xml|<OME|ImageJ=')


def is_from_camera(text: str) -> bool:
    return text in CAMERA_TEXTS or (len(text) < 100 and bool(CAMERA_PATTERNS.fullmatch(text)))


def is_program_data(text: str) -> bool:
    """Such a text is no caption, and is never replaced."""
    return bool(PROGRAM_DATA.match(text))
