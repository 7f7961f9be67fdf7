"""The caption store replaces only drafts, and no text that a person wrote is ever lost."""

import itertools
import os
import shutil
import tarfile
import threading
from pathlib import Path

import pytest
from commands import REPOSITORY
from hypothesis import given
from hypothesis import strategies as st
from photos import data_of
from stores import caption, drafted, open_store, rows, trained_on

from hierattn.app.folders.cells import text_of
from hierattn.app.folders.descriptions import exiftool
from hierattn.app.folders.reading import read_captions
from hierattn.app.folders.stores import csv_index, csv_store
from hierattn.app.folders.stores.base import Caption, Change, Draft
from hierattn.app.folders.stores.csv_store import CsvStore
from hierattn.config.schema import Data
from hierattn.data.datasets.report import DRAFT
from hierattn.data.datasets.sources import read_given
from hierattn.data.text.cleaning import clean_caption
from hierattn.system import files
from hierattn.system.errors import UserError


@pytest.fixture(autouse=True)
def quick_saves(monkeypatch):
    monkeypatch.setattr(csv_store, "SETTLING_SECONDS", 0)
    monkeypatch.setattr(csv_store, "SAVING_SHARE", 1e9)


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


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
@pytest.mark.parametrize("kind", ["csv", "sidecars", "xmp", "embed"])
def test_the_drafts_of_release_46a0232_still_count_also_once_rated_and_moved(kind, tmp_path):
    with tarfile.open(REPOSITORY / "tests/released/46a0232.tar.xz") as archive:
        archive.extractall(tmp_path, [x for x in archive if x.name.startswith(f"./drafts/{kind}")], filter="data")
    folder = tmp_path / "drafts" / kind
    theirs = trained_on(folder)
    assert sorted(theirs) == ["1.jpg", "2.jpg"] and theirs["2.jpg"] == ["Corrected."]
    assert drafted(caption(folder, kind)) == []
    for image in folder.glob("*.jpg"):
        exiftool.write_tags(image, {"XMP:Rating": "3"})
    assert drafted(caption(folder, kind)) == [] and trained_on(folder) == theirs
    (folder / "sub").mkdir()
    for path in folder.glob("[0-9]*"):
        path.rename(folder / "sub" / path.name)
    assert trained_on(folder) == {f"sub/{name}": texts for name, texts in theirs.items()}


def test_correcting_one_line_of_a_sidecar_leaves_the_others_drafts(folder):
    caption(folder, "sidecars", "First one.|Second one.|Third one.")
    (folder / "a.txt").write_text("Mine.\nSecond one.\nThird one.\n")
    (folder / "b.txt").write_text("First one.\n\nHis name is Rex.\n")
    assert trained_on(folder) == {"a.jpg": ["Mine."], "b.jpg": ["First one. His name is Rex."]}
    assert drafted(caption(folder, "sidecars", overwrite=True)) == ["c.jpg"]


def test_drafts_are_found_from_a_subfolder_and_are_then_recorded_there(folder, tmp_path):
    caption(folder, "sidecars")
    (folder / "sub").mkdir()
    for name in ("a.jpg", "a.txt"):
        (folder / name).rename(folder / "sub" / name.replace("a", "0001"))
    assert trained_on(folder / "sub") == {} and drafted(caption(folder / "sub", "sidecars")) == []
    assert trained_on(shutil.copytree(folder / "sub", tmp_path / "elsewhere")) == {}


@pytest.mark.parametrize("header", ["Drafted By", "DraftedBy", "who"])
def test_marks_count_whatever_their_column_is_called(folder, header):
    (table := folder / "captions.csv").write_text("image,text\n")
    caption(folder, "csv")
    table.write_text(table.read_text().replace("drafted_by", header))
    assert trained_on(folder) == {} and len(drafted(caption(folder, "csv", "New.", overwrite=True))) == 3
    assert rows(folder)[0] == ["image", "text", header]


@pytest.mark.parametrize("values", [["0.9", "0.25"], ["5", "3"], ["high", "low"]])
def test_a_persons_own_confidence_column_stays(folder, values):
    (folder / "captions.csv").write_text("image,caption,Confidence\na.jpg,,{}\nb.jpg,Mine,{}\n".format(*values))
    for text in ("A draft.", "Another."):
        caption(folder, "csv", text, overwrite=True)
    assert [row[1:3] for row in rows(folder)[1:3]] == [["Another.", values[0]], ["Mine", values[1]]]
    assert trained_on(folder) == {"b.jpg": ["Mine"]}


@pytest.mark.parametrize("is_one_picture", [False, True])
def test_rows_follow_a_renamed_folder_in_linear_time(tmp_path, monkeypatch, is_one_picture):
    looked, identify = [], csv_index.identify
    monkeypatch.setattr("hierattn.app.folders.drafts.identify", lambda path: looked.append(path) or identify(path))
    for number in range(60):
        (tmp_path / f"photos/item{number}").mkdir(parents=True)
        (tmp_path / f"photos/item{number}/front.jpg").write_text("same" if is_one_picture else str(number))
    caption(tmp_path, "csv")
    before = rows(tmp_path)
    before[1][1:] = ["Mine", "", ""]
    (tmp_path / "captions.csv").write_text("\n".join(map(",".join, before)))
    (tmp_path / "photos").rename(tmp_path / "shop")
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / ".another cache"))
    looked.clear()
    assert drafted(caption(tmp_path, "csv")) == [] and len(looked) < 3 * 60
    assert rows(tmp_path) == [[row[0].replace("photos/", "shop/"), *row[1:]] for row in before]


def test_relative_and_absolute_paths_in_one_job(folder, monkeypatch):
    monkeypatch.chdir(folder)
    caption(folder, "csv", images=[Path("a.jpg"), folder / "b.jpg"])
    assert [row[0] for row in rows(folder)[1:]] == ["a.jpg", "b.jpg"]


@pytest.mark.parametrize("kind", ["csv", "sidecars"])
@pytest.mark.parametrize("system", ["linux", "without extended attributes in Python, simulated"])
def test_a_caption_file_keeps_its_attributes_owner_and_links(folder, tmp_path, kind, system, monkeypatch):
    (target := tmp_path / "target").write_text("")
    (link := folder / ("captions.csv" if kind == "csv" else "a.txt")).symlink_to(target)
    os.setxattr(target, "user.tag", b"red")
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(target, *owner)
    if system != "linux":
        monkeypatch.delattr(os, "listxattr")
    caption(folder, kind)
    assert link.is_symlink() and "A draft." in target.read_text() and os.getxattr(target, "user.tag") == b"red"
    assert (target.stat().st_uid, target.stat().st_gid) == owner and not list(tmp_path.glob("*.recovered"))


@pytest.mark.parametrize("kind", ["csv", "sidecars"])
def test_a_cache_that_cannot_be_written_stops_no_job(folder, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("HIERATTN_CACHE", str(folder / "a.jpg/cache"))
    with open_store(folder, kind) as store:
        store.change([Change(folder / "a.jpg", None, Caption("Mine", False))])
    assert drafted(caption(folder, kind)) == ["b.jpg", "c.jpg"]


def test_a_folder_that_refuses_a_file_is_tried_once(tmp_path, monkeypatch):
    """Windows is simulated: it refuses the file, though `os.access` says that the folder can be written."""
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(UserError, match="cannot write .*Permission denied"):
        files.check_writable(tmp_path / "captions.csv")
    with pytest.raises(PermissionError):
        files.lock(tmp_path / "lock")
    assert len(attempts) == 2
