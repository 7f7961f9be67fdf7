"""Fills the splits that a data set does not give. An image's content decides where it goes."""

import contextlib
from collections import defaultdict

from hierattn.config.schema import Data
from hierattn.data.datasets.near_copies import group_near_copies
from hierattn.data.datasets.photo import Photo, Splits
from hierattn.data.datasets.report import ReadReport
from hierattn.data.datasets.split_names import SPLITS
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.images.pixels import load_image
from hierattn.system.console import listing
from hierattn.system.errors import UserError
from hierattn.system.files import digest

MOST_HELD_OUT = 5000
#: Once a person has captioned this many images, no draft serves as a reference.
ENOUGH_REFERENCES = 10


def hold_out(given: Splits, data: Data, stored: StoredSplit, report: ReadReport) -> Splits:
    """An image that `stored` knows stays where it was, so no run is scored on what it has been trained on."""
    known = stored.recognise(StoredSplit.of(given).images)
    missing = [split for split in ("test", "val") if not given[split]]
    report.drawn = missing
    splits: Splits = {split: [] for split in SPLITS}
    new, trained_on = [], []
    for split, photos in given.items():
        for photo in photos:
            earlier = known[photo.id].split if photo.id in known else None
            if split != "train" and earlier == "train":
                trained_on.append(photo.name)
                splits["train"].append(photo)
            elif split != "train":
                splits[split].append(photo)
            elif earlier is None:
                new.append(photo)
            else:
                splits[earlier if earlier in missing else "train"].append(photo)
    if trained_on:
        report.notes.append(
            f"{len(trained_on):,} held-out images count as training images, since the run has been trained on them: "
            f"{listing(trained_on)}."
        )
    for split in missing:
        report.origins[split] = "as in the run" if splits[split] else ""
    by_persons = sum(bool(photo.without_drafts().captions) for photos in given.values() for photo in photos)
    avoids_drafts = by_persons >= ENOUGH_REFERENCES
    if data.layout == "scenes":
        new_ids = {photo.id for photo in new}
        for split, photos in draw_by_id(given, data).items():
            splits[split] += [photo for photo in photos if photo.id in new_ids]
    else:
        _draw_by_content(splits, new, missing, data, avoids_drafts)
    _leave_drafts_out_of_references(splits, avoids_drafts, report)
    for split in missing:
        if not report.origins[split]:
            report.origins[split] = f"drawn from the training images, with data.split_seed={data.split_seed}"
        elif new:
            report.origins[split] += ", and drawn from the new images"
    _warn_of_copies(splits, report)
    return splits


def _leave_drafts_out_of_references(splits: Splits, avoids_drafts: bool, report: ReadReport) -> None:
    """A split keeps its drafts only where a person has captioned too little to replace them."""
    for split in ("val", "test"):
        drafted = [photo for photo in splits[split] if photo.drafts]
        persons = [kept for photo in splits[split] if (kept := photo.without_drafts()).captions]
        if drafted and avoids_drafts and persons:
            for photo in drafted:
                is_lost = not photo.without_drafts().captions
                report.leave_out("a draft of a held-out image", photo.name, int(is_lost), len(photo.drafts))
            splits[split] = persons
        elif drafted:
            report.notes.append(
                f"Drafts serve as references in {split}, so its scores only measure agreement with their model."
            )


def _draw_by_content(splits: Splits, new: list[Photo], missing: list[str], data: Data, avoids_drafts: bool) -> None:
    """An image's digest gives it a place from 0 to 1. The test split takes one end, and validation the other."""
    # In a tiny set, chance may leave a split too small. CIDEr needs two images.
    least = 2 if (len(new) + len(splits["train"])) * data.held_out >= 2 else 1
    everything = [*new, *(photo for photos in splits.values() for photo in photos)] if new and missing else []
    groups = {photo.content: photo.content for photo in everything if photo.content}
    groups |= group_near_copies({photo.content: photo.path for photo in everything if photo.content and photo.path})
    if len(set(groups.values())) <= len(missing) and not any(splits.values()):
        groups = {}  # The set has too few different pictures to fill its splits, so its images go by their ids.
    # A new copy of a picture that has its split already joins it. If there are several, training comes first.
    placed = {groups.get(photo.content or ""): split for split in reversed(SPLITS) for photo in splits[split]}
    copies: dict[float, list[Photo]] = defaultdict(list)
    for photo in new:
        key = groups.get(photo.content or "", photo.id)
        if placed.get(key) in ("train", *missing):
            splits[placed[key]].append(photo)
        else:
            copies[int(digest([data.split_seed, key]), 16) / 16**16].append(photo)
    for place in list(copies) if avoids_drafts else []:
        if not any(photo.without_drafts().captions for photo in copies[place]):
            splits["train"] += copies.pop(place)
    for number, split in enumerate(missing):
        still_empty = sum(not splits[other] for other in ["train", *missing[number + 1 :]])
        for place in sorted(copies, reverse=split == "val"):
            from_end = place if split == "test" else 1 - place
            is_drawn = from_end < data.held_out and len(splits[split]) < MOST_HELD_OUT
            if len(copies) <= still_empty or (not is_drawn and _has_readable(splits[split], least)):
                break
            splits[split] += copies.pop(place)
    splits["train"] += [photo for photos in copies.values() for photo in photos]


def _has_readable(photos: list[Photo], count: int) -> bool:
    """Only the images of a very small split are opened."""
    if len(photos) > count + 1:
        return True
    readable = 0
    for photo in photos:
        with contextlib.suppress(UserError):
            if photo.path:
                load_image(photo.path)
            readable += 1
    return readable >= count


def draw_by_id(given: Splits, data: Data, count: int | None = None) -> Splits:
    """Takes `count` images, or else the share `data.held_out`, for each split that is not given.

    The scenes are split in this way, since the bytes of a drawn file differ between versions of Pillow.
    """
    train = sorted(given["train"], key=lambda photo: digest([data.split_seed, photo.id]))
    count = count or min(MOST_HELD_OUT, max(1, round(len(train) * data.held_out)))
    splits = dict(given)
    for split in ("test", "val"):
        if not given[split]:
            splits[split], train = train[:count], train[count:]
    return splits | {"train": train}


def _warn_of_copies(splits: Splits, report: ReadReport) -> None:
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for split, photos in splits.items():
        for photo in photos:
            places[photo.content or photo.id].setdefault(split, f"{photo.name} ({split})")
    if leaks := [" = ".join(names.values()) for names in places.values() if len(names) > 1]:
        subject = "1 photograph has" if len(leaks) == 1 else f"{len(leaks):,} photographs have"
        report.warnings.append(
            f"{subject} identical copies in more than one split, which flatters the scores: {listing(leaks, 3)}"
        )
