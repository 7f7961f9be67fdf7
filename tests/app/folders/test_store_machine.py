"""Random sequences of what a person and a model do to a folder. No person's text is lost, and no draft is learnt."""

import contextlib
import csv
import itertools
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from PIL import Image
from stores import caption, open_store, rows

from hierattn.app.folders.descriptions import exiftool
from hierattn.app.folders.descriptions.writing import EMPTY_PACKET
from hierattn.app.folders.stores import csv_store
from hierattn.app.folders.stores.base import Caption, Change
from hierattn.app.folders.tables import NotCaptions
from hierattn.config.schema import Data
from hierattn.data.datasets.sources import read_given

pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
places, folders = st.integers(0, 3), st.sampled_from(["", "sub/", "sub/deep/", "other/"])


@pytest.fixture(autouse=True)
def quick_saves(monkeypatch):
    monkeypatch.setattr(csv_store, "SETTLING_SECONDS", 0)
    monkeypatch.setattr(csv_store, "SAVING_SHARE", 1e9)


class Killed(BaseException):
    pass


class PersonAndModel(RuleBasedStateMachine):
    """`written` has the text that a person last wrote or accepted for each image."""

    kind = "csv"

    def __init__(self):
        super().__init__()
        self.home, self.written, self.numbers = Path(tempfile.mkdtemp()), {}, itertools.count()
        self.folder, self.names = self.home / "photos", ["a.jpg", "b.jpg", "sub/a.jpg", "=c é.png"]
        self.copies = set()  # Accepting a draft accepts it for the copies of its picture too.
        (self.folder / "sub").mkdir(parents=True)
        for name in self.names:
            self.draw(name)

    def teardown(self):
        shutil.rmtree(self.home)

    def draw(self, name):
        Image.new("L", (8 + next(self.numbers), 8)).save(self.folder / name)

    def files_of(self, name):
        image = self.folder / name
        beside = {"sidecars": [image.with_suffix(".txt")], "xmp": [Path(f"{image}.xmp")]}
        return [image, *beside.get(self.kind, [])]

    def run(self, chosen, overwrite):
        text = f"Draft {next(self.numbers)}" + f"|Second draft {next(self.numbers)}" * (self.kind == "sidecars")
        return caption(self.folder, self.kind, text, [self.folder / self.names[x] for x in sorted(chosen)], overwrite)

    @rule(chosen=st.sets(places, min_size=1), overwrite=st.booleans())
    def caption_and_rerun(self, chosen, overwrite):
        names = {self.names[place] for place in chosen}
        others = {name: x for name, x in self.read(drafts=True).items() if name not in names}
        self.run(chosen, overwrite)
        after = self.read(drafts=True)
        assert names <= after.keys() and others.items() <= after.items()
        assert self.run(chosen, False).to_draft == []

    @rule(chosen=st.sets(places, min_size=1), writes=st.integers(0, 3))
    def kill(self, chosen, writes):
        """The process dies as it is about to make its next write lasting, and writes nothing more."""
        calls = itertools.count()

        def fsync(_):
            if next(calls) >= writes:
                raise Killed

        with contextlib.suppress(Killed), mock.patch.object(os, "fsync", fsync):
            self.run(chosen, True)

    @rule(place=places, separator=st.sampled_from(",;\t"), ends_last_line=st.booleans())
    def edit(self, place, separator, ends_last_line):
        name = self.names[place]
        text = self.written[name] = f'Mine, "number" {next(self.numbers)}; é'
        path = self.files_of(name)[-1]
        if self.kind == "csv":
            self.edit_table(name, text, separator, ends_last_line)
        elif self.kind == "sidecars":  # Only the first line is corrected.
            others = path.read_text("utf-8").splitlines()[1:] if path.exists() else []
            path.write_text("\r\n".join([text, *others]) + "\r\n" * ends_last_line, "utf-8", newline="")
        else:
            if not path.exists():
                path.write_bytes(EMPTY_PACKET)
            exiftool.write_tags(path, {"XMP-dc:Description": text})

    def edit_table(self, name, text, separator, ends_last_line):
        path, table = self.folder / "captions.csv", [["image", "caption"]]
        if path.exists():
            table = rows(self.folder, path.read_text(encoding="utf-8-sig")[len("image")])
        own = [row for row in table if row[0].lstrip("'") == name]
        for row in own:
            row[1] = text
        with path.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, delimiter=separator).writerows(table if own else [*table, [name, text]])
            stream.truncate(stream.tell() - (0 if ends_last_line else 2))

    @rule(place=places)
    def accept(self, place):
        name = self.names[place]
        with open_store(self.folder, self.kind) as store:
            found = store.captions(self.folder / name)
            if found and found[0].is_draft and name not in self.copies:
                self.written[name] = found[0].text.split("\n")[0]
                assert store.change([Change(self.folder / name, found[0], Caption(self.written[name], False))])

    @rule()
    def move_the_folder(self):
        self.folder = self.folder.rename(self.home / f"moved {next(self.numbers)}")

    @rule(place=places, folder=folders, keeps_the_original=st.booleans())
    def rename_move_or_copy(self, place, folder, keeps_the_original):
        old = self.names[place]
        new = f"{folder}{next(self.numbers)}{Path(old).suffix}"
        if self.kind == "csv":  # A row can follow only a picture that a job has seen, and that is in one place.
            if keeps_the_original:
                return
            self.run({place}, False)
        (self.folder / new).parent.mkdir(parents=True, exist_ok=True)
        for source, target in zip(self.files_of(old), self.files_of(new), strict=True):
            if source.exists():
                (shutil.copy if keeps_the_original else shutil.move)(source, target)
        if old in self.written:
            self.written[new] = self.written[old] if keeps_the_original else self.written.pop(old)
        if keeps_the_original or old in self.copies:
            self.copies |= {old, new}
        self.names[place] = new
        if self.kind == "csv":
            assert self.run({place}, False).to_draft == []

    @precondition(lambda self: self.kind != "csv")
    @rule(first=places, second=places)
    def swap_names(self, first, second):
        one, other = self.names[first], self.names[second]
        if one == other or Path(one).suffix != Path(other).suffix:
            return
        for ours, theirs in zip(self.files_of(one), self.files_of(other), strict=True):
            for source, target in ((ours, self.home / "spare"), (theirs, ours), (self.home / "spare", theirs)):
                if source.exists():
                    source.rename(target)
        swapped = {one: other, other: one}
        self.written = {swapped.get(name, name): text for name, text in self.written.items()}
        self.copies = {swapped.get(name, name) for name in self.copies}

    @rule(place=places)
    def rate(self, place):
        exiftool.write_tags(self.folder / self.names[place], {"XMP:Rating": str(next(self.numbers) % 5)})

    @precondition(lambda self: self.kind != "embed")
    @rule(place=places)
    def replace_photograph(self, place):
        """A text sidecar is known by its picture or by its place, so one of the two must last until the next job."""
        self.run({place}, False)
        self.draw(self.names[place])
        self.training_gets_all_that_the_person_wrote_and_no_draft()
        self.run({place}, False)

    def read(self, drafts=False):
        try:
            source = read_given(Data(root=str(self.folder), drafts=drafts))
        except NotCaptions:
            return {}
        return {photo.id: photo.captions for photo in source.splits["train"]}

    @invariant()
    def training_gets_all_that_the_person_wrote_and_no_draft(self):
        assert self.read() == {name: (text,) for name, text in self.written.items()}


def machine(kind):
    case = type(kind, (PersonAndModel,), {"kind": kind}).TestCase
    examples = int(os.environ.get("HIERATTN_TEST_EXAMPLES", 15 if kind in ("csv", "sidecars") else 6))
    case.settings = settings(max_examples=examples, stateful_step_count=16)
    return case


TestCsv, TestSidecars, TestXmp, TestEmbed = map(machine, ["csv", "sidecars", "xmp", "embed"])
