"""Which members of a tar file belong together: an image, its text and its JSON file.

WebDataset names them KEY.jpg and KEY.txt, and may add fields such as KEY.depth.png. A folder that was simply packed
has dots inside its names, so a key is not cut at its first dot.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tarfile import TarInfo

from hierattn.app.folders.sidecar_files import TEXT_SUFFIXES
from hierattn.data.images.finding import image_suffixes
from hierattn.system.errors import UserError

#: The fields of a sample that hold its caption or its other data, and those that hold a picture made from its own.
TEXT_FIELD = re.compile(r"\.(captions?|te?xt|descriptions?|meta|metadata|info)$")
DERIVED_FIELD = re.compile(
    r"\.\w*(depth|mask|seg|normal|thumb|edge|canny|pose|flow|label|alpha|cond|control|preview|semantic|disparity)\w*$"
)
LAST_FIELD = re.compile(r"\.[a-z_]+$")
#: A member's path in lower case and without its extension, and how many members of that name came before it.
Key = tuple[str, int]


@dataclass
class Members:
    images: list[TarInfo] = field(default_factory=list)
    texts: list[TarInfo] = field(default_factory=list)
    jsons: list[TarInfo] = field(default_factory=list)


def suffix_of(member: TarInfo) -> str:
    return PurePosixPath(member.name).suffix.lower()


def group_members(members: Sequence[TarInfo], archive: Path) -> tuple[list[Members], list[TarInfo]]:
    """The samples, each with one image and at most one text and JSON file; and the members that belong to none."""
    seen: Counter[str] = Counter()
    keys: dict[TarInfo, Key] = {}
    for member in members:  # Shards that were joined together repeat their names.
        keys[member] = member.name.casefold().removesuffix(suffix_of(member)), seen[member.name]
        seen[member.name] += 1
    images = [member for member in members if suffix_of(member) in image_suffixes()]
    stems = {keys[image] for image in images}
    samples: dict[Key, Members] = defaultdict(Members)
    for member in members:
        name, number = keys[member]
        key = (name, number) if (name, number) in stems else (TEXT_FIELD.sub("", name), number)
        if suffix_of(member) in TEXT_SUFFIXES:
            samples[key].texts.append(member)
        elif suffix_of(member) == ".json":
            samples[key].jsons.append(member)
    described = set(samples)
    for image in images:
        name, number = keys[image]
        shorter = LAST_FIELD.sub("", name), number
        if DERIVED_FIELD.search(name) and (shorter in stems or shorter in described):
            continue
        if (whole := (name + suffix_of(image), number)) in described:  # As in photo.jpg.txt.
            samples[whole].images.append(image)
        elif (name, number) not in described and shorter in described and shorter not in stems:
            samples[shorter].images.append(image)
        else:
            samples[name, number].images.append(image)
    found = [samples[key] for key in sorted(samples) if samples[key].images]
    for sample in found:
        for rivals in (sample.images, sample.texts, sample.jsons):
            if len(rivals) > 1 and (sample.texts or sample.jsons):
                raise UserError(
                    f"{archive}: one sample has both {rivals[0].name} and {rivals[1].name}; pack it again with only one"
                )
    used = {member for sample in found for member in (sample.images[0], *sample.texts, *sample.jsons)}
    return found, [member for member in members if member not in used]
