"""The pages of `serve`, `caption --html` and `check --html` in a real browser, with a stand-in for the server."""

import csv
import io

import pytest
from browsing import assert_accessible, chromium
from playwright.sync_api import expect

from hierattn.app.checking import views
from hierattn.app.checking.verdict import Doubt, Verdict
from hierattn.app.folders.drafts import Mark
from hierattn.app.folders.stores.base import Caption
from hierattn.app.server.page import page, stored_entry
from hierattn.data.datasets import scenes

pytestmark = pytest.mark.slow
DROP_A_FOLDER = """() => {
  const file = (path) => ({ name: path.split("/").pop(), fullPath: path, file: (give) => give(new File(["x"], "x")) });
  const parts = [[file("/trip/a.jpg"), file("/trip/notes.txt")], [file("/trip/b.jpg")], []];
  const folder = { isDirectory: true, createReader: () => ({ readEntries: (give) => give(parts.shift()) }) };
  const items = [{ kind: "file", webkitGetAsEntry: () => folder, getAsFile: () => null }];
  document.ondrop({ preventDefault() {}, dataTransfer: { items } });
}"""


def downloaded(tab):
    with tab.expect_download() as saving:
        tab.get_by_text("Download CSV").click()
    return list(csv.reader(io.StringIO(saving.value.path().read_bytes().decode("utf-8-sig"), newline="")))[1:]


def test_the_pages_lose_no_caption_and_explain_themselves(tmp_path):
    scenes.draw(0).save(image := tmp_path / "a.png")
    persons = stored_entry(image, [Caption("The mill.\n\nIt burned.", False), Caption("A second", False)])
    drafted = stored_entry(image, [Caption("A dog\nA cat", True, Mark.of("model", "picture", "A dog"), 0.25)])
    with chromium() as context:
        tab = context.new_page()
        tab.set_content(page([persons, drafted]))
        rows = downloaded(tab)
        assert [row[1] for row in rows] == ["The mill.\n\nIt burned.", "A second", "A dog", "A cat"]
        assert rows[2][2] == "0.250" and not rows[1][3] and Mark.parse(rows[3][3]).fits("A cat")
        expect(tab.locator(".confidence").last).to_have_text("an earlier draft, confidence 0.25")
        expect(tab.locator("#help-boxes")).to_be_hidden()
        assert_accessible(tab)

        tab, held = context.new_page(), []
        tab.route("http://127.0.0.1/", lambda route: route.fulfill(body=page([], live=True), content_type="text/html"))
        tab.route("http://127.0.0.1/caption?*", lambda route: held.append(route))
        tab.goto("http://127.0.0.1/")
        tab.locator("#files").set_input_files([{"name": "a.png", "mimeType": "image/png", "buffer": b"x"}] * 2)
        tab.evaluate(DROP_A_FOLDER)
        while len(held) < 4:
            tab.wait_for_timeout(20)
        tab.locator("#order").select_option("confidence")
        for count, route in enumerate(held[:3], 1):
            route.fulfill(json={"caption": "A second", "attention": stored_entry(image, [Caption("A second", False)])})
            expect(tab.locator("figure button")).to_have_count(count)
            if count == 1:
                tab.get_by_label("Copy the caption of a.png").focus()
        expect(tab.get_by_label("Copy the caption of a.png")).to_be_focused()
        assert tab.evaluate("() => !dispatchEvent(new Event('beforeunload', { cancelable: true }))")
        assert sorted(row[0] for row in downloaded(tab)) == ["a (2).png", "a.png", "trip/a.jpg"]
        expect(tab.locator("#message")).to_contain_text("lacks 1 of the 4")
        expect(tab.locator("#message")).to_be_in_viewport()
        assert_accessible(tab)
        held[3].abort()

        tab = context.new_page()
        tab.set_content(views.page([Verdict(image, "A cat", 0.1, [Doubt("cat", 2, 5, "dog")], False)], [], ["b.png"]))
        assert "b.png" in tab.locator("details").text_content()
        assert "Marked words are doubted" in tab.locator("body").text_content()
        assert_accessible(tab)
