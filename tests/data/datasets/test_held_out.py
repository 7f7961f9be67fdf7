"""An image's split follows from its content, and a run's stored split holds whatever happens to the folder."""

import dataclasses
import random

import pytest

from hierattn.config.schema import Data
from hierattn.data.datasets.held_out import hold_out
from hierattn.data.datasets.photo import Photo
from hierattn.data.datasets.report import ReadReport
from hierattn.data.datasets.stored_split import NOTHING_STORED, StoredSplit


def photo(number, name=None, caption=None):
    name = name or f"{number}.jpg"
    return Photo(name, name, None, (caption or f"about {number}",), f"content of {number}")


def drawn(photos, stored=NOTHING_STORED, seed=0, **given):
    splits = {"train": list(photos), "val": [], "test": [], **given}
    return hold_out(splits, Data(split_seed=seed), stored, ReadReport())


def by_content(splits):
    return {photo.content: split for split, photos in splits.items() for photo in photos}


def test_neither_names_nor_the_size_of_the_folder_matter():
    small = by_content(drawn(map(photo, range(300))))
    large = by_content(drawn(photo(number, f"moved/{9999 - number}.jpg") for number in range(3000)))
    assert small.items() <= large.items()
    assert [list(large.values()).count(split) for split in ("val", "test")] == pytest.approx([300, 300], abs=50)


@pytest.mark.parametrize("count", [3, 4, 7, 19, 20, 50])
def test_a_tiny_set_fills_every_split(count):
    for seed in range(100):
        splits = drawn(map(photo, range(count)), seed=seed)
        assert sum(map(len, splits.values())) == count and splits["train"]
        assert min(len(splits["val"]), len(splits["test"])) >= (2 if count >= 20 else 1)


def test_a_very_large_set_holds_out_no_more_than_the_limit(monkeypatch):
    monkeypatch.setattr("hierattn.data.datasets.held_out.MOST_HELD_OUT", 20)
    assert [len(photos) for photos in drawn(map(photo, range(1000))).values()] == [960, 20, 20]


@pytest.mark.parametrize("trial", range(100))
def test_a_chain_of_runs_never_holds_out_what_an_earlier_one_trained_on(trial, tmp_path):
    choose, stored, seen = random.Random(trial), NOTHING_STORED, {}
    for generation in range(3):  # Each has other photographs, other names, other captions and another seed.
        numbers = choose.sample(range(40), choose.randint(4, 25))
        photos = [
            photo(n, f"{generation}/{place}.jpg", f"version {generation} of {n}") for place, n in enumerate(numbers)
        ]
        splits = drawn(photos, stored, seed=generation)
        for content, split in by_content(splits).items():
            assert seen.setdefault(content, split) == split
        StoredSplit.of(splits).after(stored).save(tmp_path / "split.json")
        stored = StoredSplit.load(tmp_path / "split.json")


def test_a_file_that_was_saved_again_is_known_by_its_name_and_captions():
    first = drawn(map(photo, range(100)))
    again = [dataclasses.replace(photo(n, f"moved/{n}.jpg"), content=f"new bytes of {n}") for n in range(100)]
    found = StoredSplit.of(first).select(drawn(again))
    assert {split: {x.id for x in photos} for split, photos in found.items()} == {
        split: {x.id for x in photos} for split, photos in first.items()
    }


def test_a_given_test_split_loses_the_images_that_were_trained_on():
    first = drawn(map(photo, range(100)))
    trained, fresh = first["train"][0], photo(100)
    splits = drawn(first["train"][1:], StoredSplit.of(first), test=[trained, fresh])
    assert splits["test"] == [fresh] and trained in splits["train"]


@pytest.mark.parametrize(("by_persons", "references"), [(12, {"Mine"}), (2, {"Mine", "A draft"})])
def test_drafts_are_references_only_where_a_person_has_captioned_too_little(by_persons, references):
    mine = [dataclasses.replace(photo(n), captions=("Mine", "A draft"), drafts=("A draft",)) for n in range(by_persons)]
    others = [dataclasses.replace(photo(n), captions=("A draft",), drafts=("A draft",)) for n in range(100, 300)]
    splits = drawn(mine + others)
    held_out = {text for split in ("val", "test") for x in splits[split] for text in x.captions}
    assert held_out <= references and ("A draft" in held_out) == ("A draft" in references)
    assert min(map(len, splits.values())) >= 2 and sum(map(len, splits.values())) == by_persons + 200
    assert set(StoredSplit.of(splits).select({"train": mine + others})["test"]) == set(splits["test"])


def test_a_picture_whose_embedded_caption_is_corrected_keeps_its_split():
    photos = [dataclasses.replace(photo(number), picture=f"picture {number}") for number in range(60)]
    before = drawn(photos)
    edited = [dataclasses.replace(x, content=f"new {x.content}", captions=("Corrected",)) for x in photos]
    after = drawn(edited, StoredSplit.of(before))
    assert all({x.id for x in before[split]} == {x.id for x in after[split]} for split in before)
