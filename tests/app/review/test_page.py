"""`review`'s page in a real browser."""

import re
import shutil

import pytest
from browsing import assert_accessible, chromium, lose_next_request
from playwright.sync_api import expect
from reviewing import TOKEN, pretend_to_learn, reviewing, wait_until, write_photographs

from hierattn.app.folders.stores.base import Caption, Change
from hierattn.app.folders.stores.csv_store import CsvStore
from hierattn.app.folders.stores.xmp_store import XmpStore

pytestmark = pytest.mark.slow
MARKUP = '<img src=x onerror=alert(1)> "quoted"'


def draft(number):
    return f"A dog by first in {number}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as context:
        yield context


@pytest.fixture
def folder(tmp_path):
    return write_photographs(tmp_path / "photos", 5)


@pytest.fixture
def open_tab(browser):
    def open_tab(review, showing):
        tab = browser.new_page()
        tab.goto(f"http://127.0.0.1:{review.port}/?token={TOKEN}")
        tab.box = tab.locator("#caption")

        def press(key, then):
            tab.keyboard.press(key)
            expect(tab.box).to_have_value(then)
            tab.wait_for_function("() => !isBusy")

        tab.key = press
        expect(tab.box).to_have_value(showing)
        return tab

    yield open_tab
    for tab in browser.pages:
        tab.close()


def test_a_review_by_keyboard(folder, open_tab):
    with reviewing(folder) as review:
        tab, fetched = open_tab(review, draft(4)), []
        tab.on("request", lambda request: fetched.append(request.url))
        tab.key("Enter", draft(3))
        tab.box.fill(MARKUP)
        tab.reload()
        expect(tab.box).to_have_value(MARKUP)
        tab.key("Enter", draft(2))
        tab.key("Alt+ArrowUp", MARKUP)
        tab.key("Alt+ArrowDown", draft(2))
        tab.key("Alt+S", draft(1))
        assert [review.item(f"{n}.png")["status"] for n in (4, 3, 2)] == ["accepted", "edited", "draft"]
        tab.reload()
        expect(tab.locator("#undo")).to_have_attribute("title", "Undo skipping 2.png")
        tab.key("Alt+Z", draft(2))
        assert not review.item("2.png")["skipped"] and review.item("3.png")["text"] == MARKUP
        tab.key("Alt+Z", draft(3))
        expect(tab.locator("#message")).to_have_text("Undid saving 3.png.")
        tab.key("Alt+Y", MARKUP)

        tab.box.fill("Two cats")
        tab.key("Control+Enter", "Two cats by first in 3")
        tab.key("Control+Z", "Two cats")
        tab.keyboard.press("Alt+C")
        tab.locator("#candidates button", has_text="Another").click()
        tab.key("Alt+Z", "Two cats")
        tab.key("Escape", MARKUP)
        tab.key("Control+Z", "Two cats")
        tab.keyboard.press("Alt+W")
        expect(tab.locator("#words")).to_be_focused()
        tab.keyboard.press("ArrowRight")
        expect(tab.locator("#picture canvas")).to_have_count(1)
        assert_accessible(tab)

        tab.locator("#search").fill("in 4")
        expect(tab.locator("#show-hidden")).to_contain_text("hides 1 more")
        tab.key("Escape", draft(2))
        assert review.item("3.png")["text"] == MARKUP
        tab.locator("#order").select_option("name")
        tab.reload()
        expect(tab.box).to_have_value(draft(0))
        tab.locator("#open-unsaved").click()
        expect(tab.locator("#unsaved")).to_contain_text("Two cats")
        assert all(url.startswith(("data:", f"http://127.0.0.1:{review.port}/")) for url in fetched)


def test_a_conflict_waits_for_a_choice(folder, open_tab):
    with reviewing(folder) as review:
        tab = open_tab(review, draft(4))
        tab.box.fill("Half a sent")
        other = open_tab(review, draft(4))
        expect(other.locator("#other-text")).to_contain_text("Typed in another tab")
        other.box.fill(MARKUP)
        other.key("Enter", draft(3))
        tab.reload()
        expect(tab.locator("#other-text")).to_contain_text(MARKUP)
        for _ in range(2):
            tab.key("Enter", "Half a sent")
        tab.key("Alt+ArrowDown", draft(3))
        tab.key("Alt+ArrowUp", "Half a sent")
        assert review.item("4.png")["text"] == MARKUP
        tab.get_by_text("Use that").click()
        expect(tab.box).to_have_value(MARKUP)
        tab.key("Alt+Z", "Half a sent")
        tab.get_by_text("Save mine over it").click()
        expect(tab.box).to_have_value(draft(3))

        tab.box.fill("Typed over a draft")
        with CsvStore(folder / "captions.csv") as table:
            table.change([Change(folder / "3.png", None, Caption("From a spreadsheet", False))])
        tab.key("Enter", "Typed over a draft")
        expect(tab.locator("#other-text")).to_contain_text("From a spreadsheet")
        assert [review.item(name)["text"] for name in ("4.png", "3.png")] == ["Half a sent", "From a spreadsheet"]

        (folder / "3.png").unlink()
        review.collection.rescan()
        expect(tab.locator("#other-text")).to_contain_text("no longer in the folder")
        tab.key("Enter", draft(2))
        expect(tab.locator("#open-unsaved")).to_have_text("1 unsaved")
        tab.goto(f"http://127.0.0.1:{review.port}/?token=old")
        expect(tab.locator("h1")).to_have_text("This address does not work")


def test_double_clicks_replacing_and_exporting(folder, open_tab):
    with reviewing(folder) as review:
        tab = open_tab(review, draft(4))
        tab.locator("#accept").dblclick(delay=120)
        expect(tab.box).to_have_value(draft(3))
        tab.get_by_text("Replace…").click()
        tab.locator("#find").fill("dog")
        tab.locator("#replacement").fill("red dog")
        expect(tab.locator("#replace-preview ins")).to_have_text(["red dog"] * 5)
        assert_accessible(tab)
        tab.locator("#replace-all").dblclick()
        expect(tab.box).to_have_value("A red dog by first in 3")
        assert review.item("3.png")["status"] == "draft"

        tab.box.fill("Not saved")
        tab.get_by_text("Export…").click()
        expect(tab.locator("#export-unsaved")).to_contain_text("3.png")
        with tab.expect_event("dialog") as asking:
            tab.once("dialog", lambda dialog: dialog.accept())
            lose_next_request(tab, "api/table")
            tab.locator("#export-csv").click()
        assert "3.png is not saved" in asking.value.message
        tab.wait_for_timeout(1700)  # The next look at the server leaves the message there.
        expect(tab.locator("#export-summary")).to_contain_text("That failed")


def test_two_keys_mend_a_wrong_word_and_messages_are_on_a_small_screen(folder, open_tab):
    (folder / "captions.csv").write_text(
        "image,caption\n" + "".join(f"{n}.png,A {'cat' if n == 2 else 'dog'} sits\n" for n in range(5))
    )
    with reviewing(folder) as review:
        tab = open_tab(review, "A cat sits")
        tab.set_viewport_size({"width": 390, "height": 720})
        expect(tab.locator("#underlines u")).to_have_text("cat")
        expect(tab.locator("#candidates button")).to_be_in_viewport(ratio=1)
        tab.key("Alt+1", "An otter sits")
        tab.key("Enter", "A dog sits")
        assert review.item("2.png")["text"] == "An otter sits"
        lose_next_request(tab, "api/save")
        tab.keyboard.press("Enter")
        expect(tab.locator("#message.error")).to_be_in_viewport(ratio=1)
        assert review.item("0.png")["status"] == "yours"
        assert_accessible(tab)


def test_enter_on_the_last_card_of_a_page_misses_no_photograph(tmp_path, open_tab):
    with reviewing(write_photographs(tmp_path / "photos", 63)) as review:
        tab, names = open_tab(review, draft(62)), sorted(str(number) for number in range(63))
        tab.locator("#order").select_option("name")
        expect(tab.box).to_have_value(draft(0))
        tab.locator(".card").last.click()
        expect(tab.box).to_have_value(draft(names[59]))
        tab.key("Enter", draft(names[60]))


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
def test_a_description_that_the_page_has_shown_can_be_exported_over(folder, open_tab):
    with reviewing(folder) as review:
        XmpStore().change([Change(folder / "4.png", None, Caption("From Lightroom", False))])
        tab = open_tab(review, draft(4))
        expect(tab.locator("#other-text")).to_contain_text("From Lightroom")
        tab.box.fill("Better")
        tab.key("Enter", draft(3))
        tab.get_by_text("Export…").click()
        tab.locator("#export-xmp").click()
        expect(tab.locator("#export-summary")).to_contain_text("1 of 1 captions")
    assert XmpStore().captions(folder / "4.png")[0].text == "Better"


def test_a_learnt_model_is_shown_beside_the_old_one_and_can_be_used_and_taken_back(folder, open_tab, monkeypatch):
    with reviewing(folder) as review:
        tab = open_tab(review, draft(4))
        expect(tab.locator("#learn")).to_have_text("Learn after 20 more")
        pretend_to_learn(monkeypatch)
        tab.key("Enter", draft(3))
        tab.locator("#learn").click()
        tab.locator("#compare").click()
        expect(tab.locator(".examples")).to_contain_text(re.compile("by first in 3.*by round-1 in 3"))
        expect(tab.locator("#models")).to_contain_text("We recommend it")
        assert_accessible(tab)
        tab.get_by_text("Use it").click()
        expect(tab.box).to_have_value("A dog by round-1 in 3")
        tab.get_by_text("Model: round-1").click()
        tab.get_by_text("Go back to it").click()
        expect(tab.box).to_have_value(draft(3))


@pytest.mark.exhaustive
@pytest.mark.skipif(not shutil.which("geckodriver"), reason="needs firefox and geckodriver, as from conda-forge")
def test_the_editor_in_firefox(folder):
    from selenium import webdriver
    from selenium.webdriver import Keys

    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    service = webdriver.FirefoxService(shutil.which("geckodriver"))
    with reviewing(folder) as review, webdriver.Firefox(options, service) as firefox:

        def type_until(text, *keys):
            for key in keys:
                firefox.find_element("id", "caption").send_keys(key)
            wait_until(lambda: firefox.find_element("id", "caption").get_property("value") == text)

        firefox.get(f"http://127.0.0.1:{review.port}/?token={TOKEN}")
        type_until(draft(4))
        type_until("Mine", Keys.CONTROL + "a", "Mine")
        type_until(draft(4), Keys.ESCAPE)
        type_until("Mine", Keys.CONTROL + "z")
        review.save("4.png", "Theirs")
        firefox.refresh()
        wait_until(lambda: "Theirs" in firefox.find_element("id", "other-text").text)
        type_until("Mine", Keys.ENTER)
        assert review.item("4.png")["text"] == "Theirs"
        firefox.find_element("css selector", "#other-text button").click()
        type_until(draft(3))
        assert review.item("4.png")["text"] == "Mine"
        type_until("Theirs", Keys.ALT + "z")
