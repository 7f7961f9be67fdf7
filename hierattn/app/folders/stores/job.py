"""Which images a captioning job drafts, and which it leaves as they are."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hierattn.app.folders.descriptions.exiftool import MetadataError
from hierattn.app.folders.stores.base import Caption, CaptionStore, Draft, State, was_replaced_under_its_caption
from hierattn.data.images.identity import picture_digest
from hierattn.system.console import listing


class DraftingJob:
    def __init__(self, images: Sequence[Path], stores: Sequence[CaptionStore], model: str, overwrite: bool) -> None:
        """With no store, every image is drafted. `overwrite` drafts again those that have only drafts."""
        self.images, self.stores, self.model = images, stores, model
        for store in stores:
            store.follow_moves(images)
        self.states = {image: [store.state(image) for store in stores] for image in images}
        self.wanted = {State.MISSING, State.OUTDATED_DRAFT, *([State.DRAFT] if overwrite else [])}
        self.to_draft = [image for image in images if not stores or self.wanted & set(self.states[image])]
        # These are taken before the model reads the files. A picture that changes later is drafted again next time.
        self.pictures = {image: picture_digest(image) for image in self.to_draft if stores}

    def put(self, image: Path, captions: Mapping[str, float]) -> bool:
        """`captions` has each caption with its confidence. False if a store turned out to hold a person's caption."""
        is_written, failure = True, None
        for store, state in zip(self.stores, self.states[image], strict=True):
            try:
                if state in self.wanted:
                    is_written &= store.put(image, Draft(self.model, self.pictures[image], captions))
            except MetadataError as error:  # The other stores still get their drafts.
                failure = error
        if failure:
            raise failure
        return is_written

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
            theirs = (image for image in persons if self.states[image][number] is State.PERSONS)
            replaced |= dict.fromkeys(image for image in theirs if was_replaced_under_its_caption(store, image))
        lines = []
        if persons:
            lines.append(f"Kept the captions of {len(persons):,} images, which a person has written or may have.")
        if drafted:
            lines.append(f"Skipped {len(drafted):,} images that have their drafts already; --overwrite redoes them.")
        if replaced:
            names = listing([str(image) for image in replaced], 20)
            lines.append(f"Check {len(replaced):,} kept captions, whose photographs have changed since: {names}")
        return lines
