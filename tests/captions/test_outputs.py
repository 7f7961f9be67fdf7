"""What `caption` hands on, and `compare`."""

import csv
import json
import shutil

import numpy as np
import pytest
from commands import here, refusal
from hypothesis import given
from hypothesis import strategies as st
from photos import data_of

from hierattn.captions.outputs import CsvFile
from hierattn.captions.reading import read_captions
from hierattn.datasets import scenes
from hierattn.datasets.sources import read_source
from hierattn.plots import attention
from hierattn.runs.run import Run
from hierattn.text.cleaning import clean_caption


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))[1:]


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number, name in enumerate(("a.png", "a.tiff", "=b.png", "c.png")):
        scenes.draw(number).save(folder / name)
    return folder


def captions_in(folder, *settings):
    return {p.id: p.captions for found in read_source(data_of(folder, *settings)).splits.values() for p in found}


def test_a_stopped_job_carries_on_and_its_corrected_outputs_train(demo, photos, monkeypatch, capsys):
    monkeypatch.chdir(photos)
    command = ["caption", demo[0], "--csv", "captions.csv", "--sidecars"]
    assert here(*command[:2], "a.png", "=b.png", *command[2:]) == 0
    table, first = photos / "captions.csv", (photos / "a.png.txt").read_text().strip()
    assert [row[0] for row in rows(table)] == ["a.png", "'=b.png"]
    table.write_bytes(table.read_bytes().replace(first.encode(), "Süß, sehr".encode()) + b'"c.png","half a ro')
    (photos / "=b.txt").write_text("- Corrected.\n")
    capsys.readouterr()
    assert here(*command[:2], photos, *command[2:]) == 0 and len(capsys.readouterr().out.splitlines()) == 2
    by_table, by_sidecars = (captions_in(photos, f"data.captions={name}") for name in ("captions.csv", "sidecars"))
    assert len(by_table) == 4 and by_table["a.png"] == ("Süß, sehr",) and by_sidecars["=b.png"] == ("- Corrected.",)
    assert all(by_table[name] == by_sidecars[name] for name in ("a.tiff", "c.png"))
    assert here(*command[:2], photos, *command[2:], "--overwrite") == 0
    assert len(rows(table)) == 4 and "Corrected" not in (photos / "=b.txt").read_text()
    table.write_text("price,count\n")
    assert "choose another name" in refusal(capsys, *command[:2], photos, *command[2:], "--overwrite")


def test_rows_follow_a_file_that_a_spreadsheet_saved(tmp_path):
    (path := tmp_path / "c.csv").write_text("Caption;Image\nmine;a.jpg")
    output = CsvFile(path, overwrite=False)
    output.add(tmp_path / "b.jpg", {"new; one": 1.0})
    assert output.has(tmp_path / "a.jpg") and [entry.captions for entry in read_captions(path)] == [
        ["mine"],
        ["new; one"],
    ]


@given(st.text("=+-@'\" ,;a", min_size=1) | st.text(min_size=1))
def test_no_cell_is_a_formula_and_every_caption_comes_back(tmp_path_factory, text):
    if caption := clean_caption(text, ""):
        path = tmp_path_factory.getbasetemp() / "cells.csv"
        CsvFile(path, overwrite=True).add(path.with_name("a.jpg"), {caption: 1.0})
        assert rows(path)[0][1][0] not in "=+-@" and read_captions(path)[0].captions == [caption]


@pytest.mark.parametrize("way", [[], ["--sample"]])
def test_several_captions_with_given_first_words(demo, photos, way, capsys):
    assert here("caption", demo[0], photos / "c.png", "--json", "--num", 3, "--prefix", "A", *way) == 0
    (found,) = json.loads(capsys.readouterr().out)
    assert len(set(found["captions"])) == 3 and all(text.startswith("a ") for text in found["captions"])
    assert "'zebra'" in refusal(capsys, "caption", demo[0], photos, "--prefix", "a zebra")


def test_compare_gives_paired_intervals_and_a_page(demo, tmp_path, capsys):
    best = Run.read(demo[0]).default_phase
    other = shutil.copytree(demo[0], tmp_path / "<b>early")
    shutil.rmtree(other / "phases" / best)
    assert here("compare", demo[0], other, "--json", "--no-meteor", "--html", tmp_path / "page.html") == 0
    found, stored = json.loads(capsys.readouterr().out), json.loads((demo[0] / "metrics.json").read_text())
    value, low, high = found["differences"][str(other)]["cider"]
    assert (
        value == pytest.approx(stored[Run.read(other).default_phase]["cider"] - stored[best]["cider"])
        and low < value < high
    )
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;early" in page and "<b>" not in page and page.count("<img") == page.count("<section>") > 0


def test_labels_of_boxes_that_coincide_stay_apart_and_inside():
    boxes = np.tile([0.7, 0.85, 1, 1], (10, 1))
    figure = attention.object_weights(np.zeros((60, 90, 3), np.uint8), ["a", "b"], np.full((2, 10), 0.1), boxes)
    figure.draw_without_rendering()
    for axes in figure.axes:
        places = [text.get_window_extent() for text in axes.texts]
        assert len(places) >= 3 and all(place.count_overlaps(places) == 1 for place in places)
        assert all(axes.bbox.padded(1).contains(*corner) for place in places for corner in place.corners())
