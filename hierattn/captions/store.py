"""The interface of a caption store, which knows a model's drafts from a person's captions and replaces only drafts."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from hierattn import files
from hierattn.captions.drafts import Mark, text_digest


@dataclass(frozen=True)
class Caption:
    text: str
    is_draft: bool
    #: A draft's mark. A caption that a person has edited may still have the mark of the draft that it was.
    mark: Mark | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Draft:
    """What a model wrote for one image."""

    model: str
    content: str  # The digest of the image file.
    captions: Mapping[str, float]  # Each caption with its confidence, the best first.


@dataclass(frozen=True)
class Change:
    """A person's change to an image's first caption. None stands for no caption."""

    image: Path
    old: Caption | None  # What the person saw.
    new: Caption | None  # A draft here, as from an undo, has its mark.

    def would_lose(self, current: Caption | None) -> bool:
        """True if someone has written a caption that the person has not seen. A draft is no loss."""
        seen = {text_digest(caption.text) for caption in (self.old, self.new) if caption}
        return current is not None and not current.is_draft and text_digest(current.text) not in seen


def first_of(captions: Sequence[Caption]) -> Caption | None:
    """The caption that stands for the image: a person's first, or else the first draft."""
    return min(captions, key=lambda caption: caption.is_draft, default=None)


class State(enum.Enum):
    MISSING = "it has no caption"
    DRAFT = "it has only drafts"
    OUTDATED_DRAFT = "its drafts are of another picture with the same name"
    PERSONS = "a person wrote or edited a caption, or it cannot be told who did"


class CaptionStore(ABC):
    """Use it in a `with` block, whose end writes whatever is still waiting."""

    #: What messages call the store.
    name: str

    @abstractmethod
    def captions(self, image: Path) -> list[Caption]:
        """The image's captions that are not blank."""

    @abstractmethod
    def put(self, image: Path, draft: Draft) -> None:
        """Replaces the image's drafts. It changes nothing if a person has captioned the image in the meantime."""

    @abstractmethod
    def change(self, changes: Sequence[Change]) -> list[Change]:
        """Writes the changes at once, and drops those images' other drafts. Returns those that it has made.

        It leaves out a change that would lose what someone else has written.
        """

    def sync(self) -> bool:
        """Writes what is waiting, if it can. Returns True if it found that another program has changed captions."""
        return False

    def forget(self) -> None:  # noqa: B027
        """Drops what it remembers of the folders, so that it finds files that have been added since."""

    def files_of(self, image: Path) -> list[Path]:
        """The files of the image's own from which its captions are read."""
        return []

    @abstractmethod
    def close(self) -> None:
        """Writes what is waiting, and removes the marks of the drafts that were found edited."""

    def state(self, image: Path, content: str | None) -> State:
        """`content` is the digest of the image file as it is now, or None if the file cannot be read."""
        captions = self.captions(image)
        if not captions:
            return State.MISSING
        if not all(caption.is_draft for caption in captions):
            return State.PERSONS
        is_current = content is None or all(caption.mark and caption.mark.image == content for caption in captions)
        return State.DRAFT if is_current else State.OUTDATED_DRAFT

    def __enter__(self) -> "CaptionStore":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def folder_lock(folder: Path) -> filelock.BaseFileLock:
    """The lock that every job holds while it changes a caption file in the folder."""
    return files.lock(folder / ".hierattn.lock")


def replaced_under_their_captions(store: CaptionStore, contents: Mapping[Path, str]) -> list[Path]:
    """Those of the images whose file has changed since a person last changed its caption.

    `contents` has the digests of images that a person has captioned. The cache remembers which picture each caption
    was first seen with, so that nothing is written into the person's files.
    """
    memory = files.cache_folder() / "captioned" / f"{files.digest(store.name)}.json"
    known, found, changes = files.read_or_empty(memory, dict), [], {}
    for image, content in contents.items():
        captions, key = store.captions(image), str(image.absolute())
        text = text_digest(" ".join(caption.text for caption in captions))
        if key not in known:
            changes[key] = [text, next((caption.mark.image for caption in captions if caption.mark), content)]
        elif known[key][0] != text:
            changes[key] = [text, content]
        if (changes.get(key) or known[key])[1] != content:
            found.append(image)
    if changes:
        files.write_json(memory, known | changes, None)
    return found
