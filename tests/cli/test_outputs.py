"""What `caption` hands on, and `compare`."""

import csv
import json
import shutil

import numpy as np
import pytest
from commands import here, refusal
from photos import data_of

from hierattn.app.server.page import entries_in
from hierattn.data.datasets import scenes
from hierattn.data.datasets.sources import read_given
from hierattn.plots import attention
from hierattn.runs.run import Run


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
    return {p.id: p.captions for found in read_given(data_of(folder, *settings)).splits.values() for p in found}


def test_a_stopped_job_carries_on_and_only_its_corrections_train(demo, photos, monkeypatch, capsys):
    monkeypatch.chdir(photos)
    run, flags = demo[0], ["--csv", photos / "captions.csv", "--sidecars", "--html", photos / "page.html"]
    assert here("caption", run, "a.png", "=b.png", *flags) == 0
    table, first = photos / "captions.csv", (photos / "a.png.txt").read_text().strip()
    assert [row[0] for row in rows(table)] == ["a.png", "'=b.png"]
    table.write_bytes(table.read_bytes().replace(first.encode(), '"Süß, sehr"'.encode()))
    (photos / "=b.txt").write_text("- Corrected.\n")
    monkeypatch.chdir(photos.parent)
    capsys.readouterr()
    assert here("caption", run, "photos", *flags) == 0 and len(capsys.readouterr().out.splitlines()) == 2
    entries = entries_in(photos / "page.html")
    assert len(entries) == 4 and {"Süß, sehr", "- Corrected."} == {x["caption"] for x in entries if not x["words"]}
    assert here("caption", run, "photos", *flags) == 0 and entries_in(photos / "page.html") == entries

    assert captions_in(photos, "data.captions=captions.csv") == {"a.png": ("Süß, sehr",)}
    assert captions_in(photos, "data.captions=sidecars") == {"=b.png": ("- Corrected.",)}
    by_table, by_sidecars = (
        captions_in(photos, f"data.captions={name}", "data.drafts=true") for name in ("captions.csv", "sidecars")
    )
    assert len(by_table) == 4 and all(by_table[name] == by_sidecars[name] for name in ("a.tiff", "c.png"))
    before = rows(table)
    assert here("caption", run, "photos/c.png", "photos/=b.png", *flags, "--overwrite", "--prefix", "there") == 0
    assert [old[0] for old, new in zip(before, rows(table), strict=True) if old != new][-1] == "c.png"
    assert rows(table)[0] == before[0] and (photos / "=b.txt").read_text() == "- Corrected.\n"
    assert "Kept the captions of 1 images" in capsys.readouterr().err


def test_compare_takes_two_phases_of_one_run(demo, tmp_path, capsys):
    assert here("compare", demo[0], "--json", "--no-meteor", "--html", tmp_path / "page.html") == 0
    found, stored = json.loads(capsys.readouterr().out), json.loads((demo[0] / "metrics.json").read_text())
    difference = found["differences"][f"{demo[0]}:policy_gradient"]["cider"][0]
    assert difference == pytest.approx(stored["policy_gradient"]["cider"] - stored["mle"]["cider"])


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


def test_compare_names_the_phases_and_points_out_the_same_weights(demo, tmp_path, capsys):
    best = Run.read(demo[0]).default_phase
    other, worse = shutil.copytree(demo[0], tmp_path / "other"), ({"mle", "policy_gradient"} - {best}).pop()
    shutil.rmtree(other / "phases" / worse)
    assert here("compare", demo[0], other, "--no-meteor", "--html", tmp_path / "page.html") == 0
    table, messages = capsys.readouterr()
    assert f"{other}:{best} - {demo[0]}:{best}" in table
    assert f"have the same weights. These phases differ, and can be named instead: {demo[0]}:{worse}." in messages


def test_labels_of_boxes_that_coincide_stay_apart_and_inside():
    boxes = np.tile([0.7, 0.85, 1, 1], (10, 1))
    figure = attention.object_weights(np.zeros((60, 90, 3), np.uint8), ["a", "b"], np.full((2, 10), 0.1), boxes)
    figure.draw_without_rendering()
    for axes in figure.axes:
        places = [text.get_window_extent() for text in axes.texts]
        assert len(places) >= 3 and all(place.count_overlaps(places) == 1 for place in places)
        assert all(axes.bbox.padded(1).contains(*corner) for place in places for corner in place.corners())
