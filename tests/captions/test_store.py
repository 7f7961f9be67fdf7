"""The caption store replaces only drafts, and no text that a person wrote is ever lost."""

import contextlib
import csv
import itertools
import os
import shutil
import tempfile
import threading
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from photos import data_of

from hierattn.captions import csv_store
from hierattn.captions.cells import text_of
from hierattn.captions.csv_store import CsvStore
from hierattn.captions.job import DraftingJob
from hierattn.captions.reading import read_captions
from hierattn.captions.report import DRAFT
from hierattn.captions.sidecar_store import SidecarStore
from hierattn.captions.store import Draft
from hierattn.captions.tables import NotCaptions
from hierattn.config.schema import Data
from hierattn.datasets.sources import read_given
from hierattn.errors import UserError
from hierattn.images.finding import search
from hierattn.text.cleaning import clean_caption


@pytest.fixture(autouse=True)
def quick_saves(monkeypatch):
    monkeypatch.setattr(csv_store, "SETTLING_SECONDS", 0)
    monkeypatch.setattr(csv_store, "SAVING_SHARE", 1e9)


def caption(folder, kind, text="A draft.", images=None, overwrite=False):
    """What the command does, with a model that writes `text`. Returns the job."""
    images = images or search(folder).images
    with CsvStore(folder / "captions.csv") if kind == "csv" else SidecarStore(images) as store:
        job = DraftingJob(images, [store], "model", overwrite)
        job.lines = job.summary()
        for image in job.to_draft:
            job.put(image, dict.fromkeys(text.split("|"), 0.5))
    return job


def drafted(job):
    return [image.name for image in job.to_draft]


def rows(folder, delimiter=","):
    with (folder / "captions.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream, delimiter=delimiter))


def trained_on(folder, *settings):
    try:
        source = read_given(data_of(folder, *settings))
    except NotCaptions:
        return {}
    return {photo.id: list(photo.captions) for photos in source.splits.values() for photo in photos}


@pytest.fixture
def copy(faults, tmp_path):
    return lambda name: shutil.copytree(faults / name, tmp_path / name)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name in "abc":
        (folder / f"{name}.jpg").write_text(name)
    return folder


@pytest.mark.parametrize(
    ("name", "kind", "wanted"),
    [
        ("last-row-typed", "csv", ["p2.jpg"]),
        ("blank-cell", "csv", ["p0.jpg", "p2.jpg"]),
        ("empty-sidecar", "sidecars", ["p0.jpg", "p1.jpg", "p2.jpg"]),
        ("other-sidecars", "sidecars", []),
        ("drafts-beside-own", "csv", []),
    ],
)
def test_only_what_is_missing_is_drafted_and_none_of_it_trains(copy, name, kind, wanted):
    folder, setting = copy(name), f"data.captions={'captions.csv' if kind == 'csv' else kind}"
    before = trained_on(folder, setting)
    assert drafted(caption(folder, kind)) == wanted and drafted(caption(folder, kind)) == []
    assert drafted(caption(folder, kind, "Another.", overwrite=True)) == wanted
    assert trained_on(folder, setting) == before
    assert trained_on(folder, setting, "data.drafts=true") == before | dict.fromkeys(wanted, ["Another."])


def test_a_spreadsheets_file_keeps_its_title_columns_order_and_separator(folder):
    text = 'Our lots\nPrice;Description;File\n"3,50";"Mine; all mine";c.jpg\n\n7;;b.jpg\n'
    (folder / "captions.csv").write_text(text)
    (folder / "captions.csv").chmod(0o640)
    caption(folder, "csv", "One; two")
    lines = (folder / "captions.csv").read_bytes().decode().split("\n")
    assert lines[:4] == ["Our lots", "Price;Description;File;drafted_by", '"3,50";"Mine; all mine";c.jpg', ""]
    assert [row[:3] for row in rows(folder, ";")[4:]] == [["7", "One; two", "b.jpg"], ["", "One; two", "a.jpg"]]
    assert (folder / "captions.csv").stat().st_mode & 0o777 == 0o640


def test_fewer_drafts_than_before_leave_no_old_one_and_keep_a_note(folder):
    (folder / "captions.csv").write_text("image,caption,note\n")
    caption(folder, "csv", "One|Two|Three", [folder / "a.jpg"])
    (folder / "captions.csv").write_text((folder / "captions.csv").read_text().replace("Three,,", "Three,ask Ann,"))
    caption(folder, "csv", "New", [folder / "a.jpg"], overwrite=True)
    assert [row[:3] for row in rows(folder)[1:]] == [["a.jpg", "New", ""], ["a.jpg", "", "ask Ann"]]


@pytest.mark.parametrize("name", ["a.jpg", "photos/a.jpg", "{folder}/a.jpg", "C:\\old\\A.JPG", "./a.jpg", "a"])
def test_a_row_is_found_however_its_path_was_typed(folder, name, monkeypatch):
    (folder / "captions.csv").write_text(f"image,caption,confidence\n{name.format(folder=folder)},Mine,0.4\n")
    monkeypatch.chdir(folder.parent.parent)
    assert drafted(caption(folder, "csv", overwrite=True)) == ["b.jpg", "c.jpg"]


def test_a_file_outside_the_folder_names_the_images_from_where_it_is(folder, tmp_path):
    (tmp_path / "out").mkdir()
    caption(tmp_path / "out", "csv", images=[folder / "a.jpg"])
    assert rows(tmp_path / "out")[1][0] == "../photos/a.jpg"
    assert trained_on(folder, f"data.captions={tmp_path}/out/captions.csv", "data.drafts=true") == {
        "a.jpg": ["A draft."]
    }


@pytest.mark.parametrize("kind", ["csv", "sidecars"])
def test_a_replaced_photograph_is_drafted_again_or_flagged(folder, kind):
    caption(folder, kind, "For a", [folder / "a.jpg"])
    caption(folder, kind)
    path = folder / ("captions.csv" if kind == "csv" else "a.txt")
    path.write_bytes(path.read_bytes().replace(b"For a", b"Mine"))
    for name in "ab":
        (folder / f"{name}.jpg").write_text(f"another {name}")
    job = caption(folder, kind)
    assert drafted(job) == ["b.jpg"] and job.lines[-1].startswith("Check 1") and "a.jpg" in job.lines[-1]
    path.write_bytes(path.read_bytes().replace(b"Mine", b"For a"))  # The model's words, but the person's choice.
    job = caption(folder, kind, overwrite=True)
    assert drafted(job) == ["b.jpg", "c.jpg"] and "Check" not in job.lines[-1]


def test_emptying_the_mark_accepts_a_draft(folder):
    caption(folder, "csv")
    with pytest.raises(UserError, match="only a model's drafts"):
        read_given(data_of(folder))
    table = rows(folder)
    table[1][3] = ""
    (folder / "captions.csv").write_text("\n".join(map(",".join, table)))
    assert trained_on(folder) == {"a.jpg": ["A draft."]}
    assert read_given(data_of(folder)).report.left_out[DRAFT].captions == 2


def test_drafts_never_compete_with_a_catalogue(copy):
    folder = copy("drafts-beside-own")
    (folder / "captions.csv").unlink()
    caption(folder, "csv")
    caption(folder, "sidecars")
    assert [texts[0][:3] for texts in trained_on(folder).values()] == ["Lot"] * 6


def test_two_jobs_and_an_editor_lose_nothing(folder):
    path, draft = folder / "captions.csv", Draft("model", "0", {"A draft.": 0.5})
    path.write_text("image,caption\n")
    with CsvStore(path) as first, CsvStore(path) as second:
        first.put(folder / "a.jpg", draft)
        second.put(folder / "b.jpg", draft)
        path.write_text("image,caption\nc.jpg,Mine")  # The editor had opened the file before either job wrote.
        first.put(folder / "c.jpg", draft)
    assert sorted(row[:2] for row in rows(folder)[1:]) == [
        ["a.jpg", "A draft."],
        ["b.jpg", "A draft."],
        ["c.jpg", "Mine"],
    ]


def test_jobs_that_really_run_at_once(folder):
    groups = [[folder / f"{job}-{number}.jpg" for number in range(15)] for job in range(3)]
    for image in itertools.chain(*groups):
        image.write_text(image.name)
    threads = [threading.Thread(target=caption, args=(folder, "csv", "A draft.", group)) for group in groups]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(row[0] for row in rows(folder)[1:]) == sorted(image.name for image in itertools.chain(*groups))


@pytest.mark.parametrize(
    "text", ["price,count\n1,2\n", 'image,caption\na.jpg,"half', "image,caption\na.jpg,A dog, wet\n"]
)
def test_a_file_that_cannot_be_understood_is_left_alone(folder, text):
    (folder / "captions.csv").write_text(text)
    with pytest.raises(UserError, match="captions.csv"):
        caption(folder, "csv")
    assert (folder / "captions.csv").read_text() == text


def test_a_caption_typed_without_its_quotes_is_not_learnt_in_part(folder):
    caption(folder, "csv", images=[folder / "a.jpg"])
    with (folder / "captions.csv").open("a") as stream:
        stream.write("b.jpg,A dog, running\n")
    with pytest.raises(UserError, match="line 3: the column confidence holds 'running'"):
        read_captions(folder / "captions.csv")


def test_a_very_long_name(folder):
    (image := folder / f"{'n' * 240}.jpg").write_text("long")
    caption(folder, "sidecars")
    assert image.with_suffix(".txt").read_text() == "A draft.\n" and not list(folder.glob("*.partial"))


@given(st.text("=+-@'\" ,;a", min_size=1) | st.text(min_size=1))
def test_no_cell_is_a_formula_and_every_draft_comes_back(tmp_path_factory, text):
    if text := clean_caption(text_of(text), ""):
        (path := tmp_path_factory.getbasetemp() / "captions.csv").unlink(missing_ok=True)
        with CsvStore(path) as store:
            store.put(path.with_name("a.jpg"), Draft("=model", "0", {text: 1.0}))
        assert all(cell[0] not in "=+-@" for cell in rows(path.parent)[1])
        assert read_captions(path, Data(drafts=True))[0].captions == [text]


def test_the_first_version_of_the_marks_still_opens(folder):
    mark = "smolvlm [v1 image ca978112ca1bbdca text 0c9537169faf]"
    (folder / "captions.csv").write_text(f"image,caption,confidence,drafted_by\na.jpg,A draft.,0.5,{mark}\n")
    (folder / ".hierattn-drafts.jsonl").write_text(f'\n["a.txt", "{mark}"]\n["b.t')
    (folder / "a.txt").write_text("A draft.\n")
    for kind in ("csv", "sidecars"):
        assert drafted(caption(folder, kind)) == ["b.jpg", "c.jpg"]
        assert len(drafted(caption(folder, kind, overwrite=True))) == 3


class Killed(BaseException):
    pass


NAMES = ["a.jpg", "b.jpg", "sub/a.jpg", "=c é.png"]
names = st.sampled_from(NAMES)


class PersonAndModel(RuleBasedStateMachine):
    """`written` has the text that a person last wrote for each image."""

    kind = "csv"

    def __init__(self):
        super().__init__()
        self.home, self.written, self.numbers = Path(tempfile.mkdtemp()), {}, itertools.count()
        self.folder = self.home / "photos"
        (self.folder / "sub").mkdir(parents=True)
        for name in NAMES:
            self.replace_photograph(name)

    def teardown(self):
        shutil.rmtree(self.home)

    def run(self, chosen, overwrite):
        images = [self.folder / name for name in sorted(chosen)]
        return caption(self.folder, self.kind, f"Draft {next(self.numbers)}", images, overwrite)

    @rule(chosen=st.sets(names, min_size=1), overwrite=st.booleans())
    def caption_and_rerun(self, chosen, overwrite):
        others = {name: x for name, x in self.read(drafts=True).items() if name not in chosen}
        self.run(chosen, overwrite)
        after = self.read(drafts=True)
        assert all(len(after[name]) == 1 for name in chosen) and others.items() <= after.items()
        assert self.run(chosen, False).to_draft == []

    @rule(chosen=st.sets(names, min_size=1), writes=st.integers(0, 3))
    def kill(self, chosen, writes):
        """The process dies as it is about to make its next write lasting, and writes nothing more."""
        calls = itertools.count()

        def fsync(_):
            if next(calls) >= writes:
                raise Killed

        with contextlib.suppress(Killed), mock.patch.object(os, "fsync", fsync):
            self.run(chosen, True)

    @rule(name=names, separator=st.sampled_from(",;\t"), ends_last_line=st.booleans())
    def edit(self, name, separator, ends_last_line):
        text = self.written[name] = f'Mine, "number" {next(self.numbers)}; é'
        if self.kind == "sidecars":
            (self.folder / name).with_suffix(".txt").write_text(text + "\r\n" * ends_last_line, encoding="utf-8")
            return
        path, table = self.folder / "captions.csv", [["image", "caption"]]
        if path.exists():
            table = rows(self.folder, path.read_text(encoding="utf-8-sig")[len("image")])
        own = [row for row in table if row[0].lstrip("'") == name]
        for row in own:
            row[1] = text
        with path.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, delimiter=separator).writerows(table if own else [*table, [name, text]])
            stream.truncate(stream.tell() - (0 if ends_last_line else 2))

    @rule()
    def move(self):
        self.folder = self.folder.rename(self.home / f"moved {next(self.numbers)}")

    @rule(name=names)
    def replace_photograph(self, name):
        (self.folder / name).write_text(f"picture {next(self.numbers)}")

    def read(self, drafts=False):
        try:
            source = read_given(Data(root=str(self.folder), drafts=drafts))
        except NotCaptions:
            return {}
        return {photo.id: photo.captions for photo in source.splits["train"]}

    @invariant()
    def training_gets_all_that_the_person_wrote_and_nothing_else(self):
        assert self.read() == {name: (text,) for name, text in self.written.items()}


class PersonAndModelWithSidecars(PersonAndModel):
    kind = "sidecars"


TestCsv, TestSidecars = PersonAndModel.TestCase, PersonAndModelWithSidecars.TestCase
TestCsv.settings = TestSidecars.settings = settings(max_examples=15, stateful_step_count=14)
