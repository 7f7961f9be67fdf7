"""Which files beside an image hold its captions."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from hierattn.images.finding import image_suffixes
from hierattn.text.cleaning import clean_name

TEXT_SUFFIXES = (".txt", ".caption")
SUFFIXES = (*TEXT_SUFFIXES, ".json", ".xmp")
#: Folders that hold the text files of the images in another folder.
TEXT_FOLDERS = ("captions", "caption", "texts", "text", "txt", "descriptions")
#: Google Takeout adds this to an image's name, and cuts it short where the name gets long.
TAKEOUT = re.compile(r"(?<=\w)\.s(?:u(?:p[a-z-]*)?)?(?=\.json$)")


def _key(name: str) -> str:
    return clean_name(name).casefold()


class SidecarFinder:
    """It lists each folder once."""

    def __init__(self) -> None:
        self._listing = functools.cache(self._list)
        self._stems = functools.cache(self._count_stems)
        self._folders = functools.cache(lambda folder, top: list(dict.fromkeys(self._text_folders(folder, top))))

    def _list(self, folder: Path) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in sorted(folder.glob("*")):
            found[TAKEOUT.sub("", _key(path.name))].append(path)
        return dict(found)

    def _count_stems(self, folder: Path) -> Counter[str]:
        paths = (path for found in self._listing(folder).values() for path in found)
        return Counter(_key(path.stem) for path in paths if path.suffix.lower() in image_suffixes())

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

    def shares_its_stem(self, image: Path) -> bool:
        return self._stems(image.parent)[_key(image.stem)] > 1

    def find(self, image: Path, top: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
        """For photo.jpg: photo.txt, photo.jpg.txt and the like, in any letter case, and no higher than `top`."""
        found = []
        for folder in self._folders(image.parent, top):
            listing = self._listing(folder)
            for suffix in suffixes:
                by_name, by_stem = (listing.get(_key(name + suffix), []) for name in (image.name, image.stem))
                # Beside photo.jpg and photo.png, photo.txt belongs to the one that has no file of its full name.
                found += by_name if by_name and self._is_anothers(image, folder, suffix) else by_name + by_stem
        return [path for path in found if path != image and path.is_file()]

    def _is_anothers(self, image: Path, folder: Path, suffix: str) -> bool:
        if not self.shares_its_stem(image):
            return False
        namesakes = (
            path for s in image_suffixes() for path in self._listing(image.parent).get(_key(image.stem + s), [])
        )
        return any(_key(path.name + suffix) not in self._listing(folder) for path in namesakes)
