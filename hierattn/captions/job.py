"""Which images a captioning job drafts, and which it leaves as they are."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hierattn import files
from hierattn.captions.store import Caption, CaptionStore, Draft, State, replaced_under_their_captions
from hierattn.captions.xmp_store import EmbeddedStore
from hierattn.console import listing


class DraftingJob:
    def __init__(self, images: Sequence[Path], stores: Sequence[CaptionStore], model: str, overwrite: bool) -> None:
        """With no store, every image is drafted. `overwrite` drafts again those that have only drafts."""
        self.images, self.stores, self.model = images, stores, model
        # These are taken before the model reads the files. A file that changes later is drafted again next time.
        self.contents = files.content_digests(list(images)) if stores else {}
        self.states = {image: [store.state(image, self.contents.get(image)) for store in stores] for image in images}
        self.wanted = {State.MISSING, State.OUTDATED_DRAFT, *([State.DRAFT] if overwrite else [])}
        self.to_draft = [image for image in images if not stores or self.wanted & set(self.states[image])]

    def put(self, image: Path, captions: Mapping[str, float]) -> None:
        """`captions` has each caption with its confidence."""
        for store, state in zip(self.stores, self.states[image], strict=True):
            if state in self.wanted:
                store.put(image, Draft(self.model, self.contents.get(image, "unknown"), captions))
                if isinstance(store, EmbeddedStore):  # The later stores' marks must name the file as it now is.
                    self.contents[image] = files.file_digest(image)

    def stored_captions(self, image: Path) -> list[Caption]:
        """What the stores hold for the image, with a person's captions in the place of any drafts."""
        found = [store.captions(image) for store in self.stores]
        persons = [caption for captions in found for caption in captions if not caption.is_draft]
        return persons or next(filter(None, found), [])

    def summary(self) -> list[str]:
        persons = [image for image, states in self.states.items() if State.PERSONS in states]
        drafted = {image for image, states in self.states.items() if State.DRAFT in states} - set(self.to_draft)
        replaced: dict[Path, None] = {}
        for number, store in enumerate(self.stores):
            theirs = (x for x in persons if self.states[x][number] is State.PERSONS and x in self.contents)
            replaced |= dict.fromkeys(replaced_under_their_captions(store, {x: self.contents[x] for x in theirs}))
        lines = []
        if persons:
            lines.append(f"Kept the captions of {len(persons):,} images, which a person has written or may have.")
        if drafted:
            lines.append(f"Skipped {len(drafted):,} images that have their drafts already; --overwrite redoes them.")
        if replaced:
            names = listing([str(image) for image in replaced], 20)
            lines.append(f"Check {len(replaced):,} kept captions, whose photographs have changed since: {names}")
        return lines
