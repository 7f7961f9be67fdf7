"""The interface of a caption store, which knows a model's drafts from a person's captions and replaces only drafts."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from hierattn.app.folders.drafts import Mark, text_digest
from hierattn.data.images.identity import identify
from hierattn.data.text.cleaning import clean_lines
from hierattn.system import cache, files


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
    picture: str  # The digest of the picture that it saw.
    captions: Mapping[str, float | None]  # Each caption with its confidence, the best first.

    def mark_of(self, text: str) -> Mark:
        return Mark.of(self.model, self.picture, text, self.captions[text])


@dataclass(frozen=True)
class Change:
    """A person's change to an image's first caption, or to a later one. None stands for no caption."""

    image: Path
    old: Caption | None  # What the person saw.
    new: Caption | None  # A draft here, as from an undo, has its mark.
    is_later: bool = False  # Then `old` is one of a person's further captions, which must still be there.

    def would_lose(self, current: Caption | None) -> bool:
        """True if someone has written a caption that the person has not seen. A draft is no loss."""
        seen = {text_digest(caption.text) for caption in (self.old, self.new) if caption}
        return current is not None and not current.is_draft and text_digest(current.text) not in seen

    def changes_nothing(self, current: Caption | None) -> bool:
        """True if a person's caption is saved as it is. Its file is then left alone, spacing and all."""
        if current is None or self.new is None or current.is_draft or self.new.is_draft:
            return False
        return clean_lines(current.text) == clean_lines(self.new.text)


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
    #: Whether it takes a change that `is_later`.
    changes_later_captions = False
    #: What a person should mend in its files, if anything.
    problem: str | None = None

    @abstractmethod
    def captions(self, image: Path) -> list[Caption]:
        """The image's captions that are not blank."""

    @abstractmethod
    def put(self, image: Path, draft: Draft) -> bool:
        """Replaces the image's drafts. It changes nothing, and returns False, if it finds a person's caption."""

    @abstractmethod
    def change(self, changes: Sequence[Change]) -> list[Change]:
        """Writes the changes at once, and drops those images' other drafts. Returns those that it has made.

        It leaves out a change that would lose what someone else has written.
        """

    def sync(self) -> bool:
        """Writes what is waiting, if it can. Returns True if it found that another program has changed captions."""
        return False

    def follow_moves(self, images: Sequence[Path]) -> None:  # noqa: B027
        """Finds the captions of those of the images that have been renamed or moved without them."""

    def forget(self) -> None:  # noqa: B027
        """Drops what it remembers of the folders, so that it finds files that have been added since."""

    def files_of(self, image: Path) -> list[Path]:
        """The files of the image's own from which its captions are read."""
        return []

    @abstractmethod
    def close(self) -> None:
        """Writes what is waiting, and removes the marks of the drafts that were found edited."""

    def state(self, image: Path) -> State:
        captions = self.captions(image)
        if not captions:
            return State.MISSING
        if not all(caption.is_draft for caption in captions):
            return State.PERSONS
        is_current = all(caption.mark and caption.mark.shows(image) for caption in captions)
        return State.DRAFT if is_current or not identify(image) else State.OUTDATED_DRAFT

    def __enter__(self) -> "CaptionStore":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def folder_lock(folder: Path) -> filelock.BaseFileLock:
    """The lock that every job holds while it changes a caption file in the folder."""
    return files.lock(folder / ".hierattn.lock")


def was_replaced_under_its_caption(store: CaptionStore, image: Path) -> bool:
    """True if the file holds another picture than when a person last changed its caption.

    The cache remembers which picture each caption was first seen with, so nothing is written into the person's files.
    """
    if not (identity := identify(image)):
        return False
    notes, captions = cache.notes_beside(cache.CAPTIONED, image, store.name), store.captions(image)
    text, known = text_digest(" ".join(caption.text for caption in captions)), notes.get(image.name)
    if not known or known[0] != text:
        # An edited draft's mark names its picture, unless it is of version 1 and the metadata has changed.
        marks = [caption.mark for caption in captions if caption.mark and not known]
        is_another = bool(marks) and marks[0].version > 1 and not marks[0].shows(image)
        notes.put(image.name, known := [text, marks[0].image if is_another else identity.picture])
    return known[1] != identity.picture
