"""A run's record of which split each image was in. It recognises an image that has been renamed or moved."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple, cast

from hierattn.config.validation import check_value
from hierattn.data.datasets.photo import Photo, Splits
from hierattn.data.datasets.split_names import SPLITS
from hierattn.system import files

#: An image of version 1 has no `picture`.
FORMAT_VERSION = 2


class StoredImage(NamedTuple):
    id: str
    split: Literal["train", "val", "test"]
    content: str | None  # The digest of its file. Ready-made records have no files.
    captions: str  # The digest of its captions.
    picture: str | None = None  # The digest of its picture, without the file's metadata.


def stored_image(photo: Photo, split: str) -> StoredImage:
    return StoredImage(photo.id, cast(Any, split), photo.content, files.digest(photo.captions), photo.picture)


@dataclass(frozen=True)
class StoredSplit:
    images: list[StoredImage] = field(default_factory=list)
    #: The images of the runs that this one started from, where it does not have them itself.
    inherited: list[StoredImage] = field(default_factory=list)
    #: The splits that we drew from the training images, and that a refit is trained on. The user gave the others.
    drawn: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, splits: Splits, drawn: Sequence[str] = ()) -> "StoredSplit":
        return cls([stored_image(photo, split) for split, photos in splits.items() for photo in photos], [], [*drawn])

    @property
    def everything(self) -> list[StoredImage]:
        return [*self.images, *self.inherited]

    def after(self, earlier: "StoredSplit") -> "StoredSplit":
        """This split, together with what an earlier run knew of other images."""
        known = {image.content or image.id for image in self.images}
        others = [image for image in earlier.everything if (image.content or image.id) not in known]
        return StoredSplit(self.images, [*self.inherited, *others], self.drawn)

    def recognise(self, images: Sequence[StoredImage]) -> dict[str, StoredImage]:
        """For the id of each of the images that it knows, its own entry for that image.

        It goes by the picture. A file that was saved again, or whose content is unknown, goes by its name and captions.
        """
        present = {image.content for image in images if image.content}
        repeats = Counter(image.captions for image in self.everything)
        index: dict[tuple[str | None, ...], StoredImage] = {}
        # Of several copies of one picture, the one that was trained on decides.
        for entry in sorted(self.everything, key=lambda entry: entry.split != "train"):
            exact, same_captions, same_content, same_id, same_picture, same_name, captions_alone = _keys(entry)
            keys = [exact, same_captions, same_content] if entry.content else []
            if entry.picture:
                keys += [same_id, same_picture]
            if entry.content not in present:
                keys.append(same_name)
            if entry.content is None and repeats[entry.captions] == 1:
                keys.append(captions_alone)
            for key in keys:
                index.setdefault(key, entry)
        found = {image.id: next(filter(None, map(index.get, _keys(image))), None) for image in images}
        return {image: entry for image, entry in found.items() if entry}

    def select(self, splits: Splits) -> Splits:
        """The photographs that are its own images, with the ids and in the splits that it has for them."""
        photos = {photo.id: photo for photos in splits.values() for photo in photos}
        chosen: dict[StoredImage, Photo] = {}
        for name, entry in StoredSplit(self.images).recognise(StoredSplit.of(splits).images).items():
            if entry not in chosen or name == entry.id:
                photo = dataclasses.replace(photos[name], id=entry.id)
                was_scored_without_drafts = files.digest(photo.without_drafts().captions) == entry.captions
                chosen[entry] = photo.without_drafts() if was_scored_without_drafts else photo
        return {split: [photo for entry, photo in chosen.items() if entry.split == split] for split in SPLITS}

    def save(self, path: Path) -> None:
        files.write_json(path, {"format_version": FORMAT_VERSION, **vars(self)}, None)

    @classmethod
    def load(cls, path: Path) -> "StoredSplit":
        stored = files.read_versioned(path, FORMAT_VERSION, images=list, inherited=list)
        own, others = (check_value(list[StoredImage], stored[key], f"{path}: {key}") for key in ("images", "inherited"))
        return cls(own, others, check_value(list[Literal["val", "test"]], stored.get("drawn", []), f"{path}: drawn"))


def _keys(image: StoredImage) -> list[tuple[str | None, ...]]:
    """The ways to recognise an image, the surest first."""
    return [
        ("id and content", image.id, image.content),
        ("captions and content", image.captions, image.content),
        ("content", image.content),
        ("id and picture", image.id, image.picture),
        ("picture", image.picture),
        ("name and captions", PurePosixPath(image.id).name, image.captions),
        ("captions", image.captions),
    ]


NOTHING_STORED = StoredSplit()
