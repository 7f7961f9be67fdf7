"""Which files beside an image hold its captions."""

import functools
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from hierattn.data.images.finding import RAW_SUFFIXES, image_suffixes
from hierattn.data.text.cleaning import clean_name
from hierattn.system.files import read_or_empty

TEXT_SUFFIXES = (".txt", ".caption")
SUFFIXES = (*TEXT_SUFFIXES, ".json", ".xmp")
#: Folders that hold the text files of the images in another folder.
TEXT_FOLDERS = ("captions", "caption", "texts", "text", "txt", "descriptions")
#: Google Takeout adds .supplemental-metadata to an image's name, and cuts that short where the name gets long. A
#: number that tells two files of one name apart comes last, as in photo.jpg(1).json for photo(1).jpg.
TAKEOUT = re.compile(r"(?<=\w)\.(?:s(?:u(?:p[a-z-]*)?)?)?(?=(?:\(\d+\))?\.json$)")
NUMBERED = re.compile(r"(.*?)(\(\d+\))?(\.[^.]*)?", re.DOTALL)
#: It keeps at most this many characters before the number and .json.
TAKEOUT_LENGTH = 46


def _key(name: str) -> str:
    return clean_name(name).casefold()


class SidecarFinder:
    """It lists each folder once."""

    def __init__(self) -> None:
        self._listing = functools.cache(self._list)
        self._stems = functools.cache(self._group_by_stem)
        self._folders = functools.cache(lambda folder, top: list(dict.fromkeys(self._text_folders(folder, top))))

    def _list(self, folder: Path) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in sorted(folder.glob("*")):
            found[TAKEOUT.sub("", _key(path.name))].append(path)
        return dict(found)

    def _group_by_stem(self, folder: Path) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = defaultdict(list)
        for key, paths in self._listing(folder).items():
            stem, suffix = os.path.splitext(key)
            if suffix in image_suffixes():
                found[stem] += paths
        return dict(found)

    def _text_folders(self, folder: Path, top: Path) -> Iterator[Path]:
        """The image's own folder, and then folders such as `texts/`, which may mirror the folders of `images/`."""
        yield folder
        for above in (folder, *folder.parents):
            below = folder.relative_to(above).parts
            for name in TEXT_FOLDERS:
                for texts in self._listing(above).get(name, []):
                    yield from (texts.joinpath(*below), texts.joinpath(*below[1:]), texts)
            if above == top:
                break

    def namesakes(self, image: Path) -> list[Path]:
        """The images of its folder that differ from it at most in their extension."""
        return self._stems(image.parent).get(_key(image.stem), [])

    def shares_its_stem(self, image: Path) -> bool:
        return len(self.namesakes(image)) > 1

    def raw_files_of(self, image: Path) -> list[Path]:
        """The raw files that the camera saved together with this image."""
        others = [path for path in self.namesakes(image) if path.name != image.name]
        is_pair = image.suffix.lower() not in RAW_SUFFIXES and all(x.suffix.lower() in RAW_SUFFIXES for x in others)
        return others if is_pair else []

    def is_its_own(self, sidecar: Path, image: Path) -> bool:
        """True for a file beside the image, which no other picture could share."""
        image = Path(os.path.abspath(image))
        is_named_in_full = _key(sidecar.stem) == _key(image.name)
        is_alone = not self.shares_its_stem(image) or bool(self.raw_files_of(image))
        is_lightrooms = image.suffix.lower() in RAW_SUFFIXES and sidecar.suffix.lower() == ".xmp"
        return sidecar.parent == image.parent and (is_named_in_full or is_alone or is_lightrooms)

    def find(self, image: Path, top: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
        """For photo.jpg: photo.txt, photo.jpg.txt and the like, in any letter case, and no higher than `top`."""
        found = []
        for folder in self._folders(image.parent, top):
            listing = self._listing(folder)
            for suffix in suffixes:
                by_name, by_stem = (listing.get(_key(name + suffix), []) for name in (image.name, image.stem))
                # Beside photo.jpg and photo.png, photo.txt belongs to the one that has no file of its full name.
                found += by_name if by_name and self._is_anothers(image, folder, suffix) else by_name + by_stem
                if suffix == ".json" and not (by_name or by_stem):
                    found += self._from_takeout(image, folder)
        return [path for path in found if path != image and path.is_file()]

    def _from_takeout(self, image: Path, folder: Path) -> list[Path]:
        """The JSON file of an image whose name Google Takeout has numbered or cut short."""
        stem, number, suffix = NUMBERED.fullmatch(_key(image.name)).groups("")  # type: ignore[union-attr]
        name, listing = stem + suffix, self._listing(folder)
        if len(name) <= TAKEOUT_LENGTH:
            return listing.get(f"{name}{number}.json", [])
        # Several long names may begin alike. Each file's title then says which image it is about.
        start, found = name[:TAKEOUT_LENGTH], []
        for count in itertools.count():
            if not (paths := listing.get(f"{start}({count}).json" if count else f"{start}.json")):
                break
            found += [path for path in paths if _key(str(read_or_empty(path, dict).get("title"))).startswith(stem)]
        return (
            found if len(found) == 1 and not number else [x for x in found if _key(x.name) == f"{start}{number}.json"]
        )

    def _is_anothers(self, image: Path, folder: Path, suffix: str) -> bool:
        return any(_key(path.name + suffix) not in self._listing(folder) for path in self.namesakes(image))
