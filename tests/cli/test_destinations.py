"""No command writes over a file that is not its own kind of output. Each refuses before any work."""

import json
import shutil

import pytest
from commands import refusal, snapshot

from hierattn.app.server.page import page
from hierattn.system import destinations, files
from hierattn.system.errors import UserError


@pytest.mark.parametrize(
    "command",
    [
        "caption smolvlm --html p0.jpg p1.jpg p2.jpg",
        "caption smolvlm . --html captions.csv",
        "caption smolvlm . --html index.html",
        "caption smolvlm . --html new.csv --csv ./new.csv",
        "caption smolvlm --csv p0.jpg p1.jpg",
        "caption smolvlm . --csv index.html",
        "caption smolvlm . --attention p0.jpg",
        "caption smolvlm . --attention .",
        "evaluate smolvlm --out captions.csv",
        "evaluate smolvlm --out results.json",
        "compare smolvlm smolvlm-500m --html index.html",
        "export smolvlm --out .",
        "export smolvlm --out model",
        "prepare --out .",
        "reproduce --out .",
    ],
)
def test_a_persons_file_is_never_the_output(faults, tmp_path, monkeypatch, capsys, tiny_model, command):
    monkeypatch.chdir(folder := shutil.copytree(faults / "blank-cell", tmp_path / "photos"))
    (folder / "model").mkdir()
    shutil.copy(folder / "p0.jpg", folder / "p1.global_attention.png")
    for name in ("index.html", "tables.md", "manifest.json", "model/saved_model.pb"):
        (folder / name).write_text("<!doctype html><title>Mine</title>")
    (folder / "results.json").write_text(json.dumps([{"image_id": 1, "caption": "Mine"}]))
    before = snapshot(folder)
    message = refusal(capsys, *command.split())
    assert ("choose another name" in message or "cannot write" in message) and snapshot(folder) == before


def test_our_own_output_is_replaced_unless_it_is_an_input(tmp_path):
    files.write_text(tmp_path / "page.html", page([]))
    files.write_json(results := tmp_path / "results.json", [{"image_id": 1, "caption": "a dog"}])
    destinations.check_destination(tmp_path / "page.html", destinations.CAPTION_PAGE)
    destinations.check_destination(results, destinations.RESULTS)
    (tmp_path / "link.json").symlink_to(results)
    with pytest.raises(UserError, match="which this command uses"):
        destinations.check_destination(results, destinations.RESULTS, [tmp_path / "link.json"])
