"""`review`'s page in Chromium, by keyboard alone."""

import shutil

import pytest
from reviewing import TOKEN, reviewing, write_photographs

MARKUP = '<img src=x onerror=alert(1)> "quoted"'


@pytest.mark.slow
def test_a_review_by_keyboard_in_two_tabs(tmp_path):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with reviewing(write_photographs(tmp_path / "photos", 5)) as review, sync_playwright() as playwright:
        browser, address = playwright.chromium.launch(executable_path=program), f"http://127.0.0.1:{review.port}/"
        tab, other, fetched, errors = browser.new_page(), browser.new_page(), [], []
        tab.on("request", lambda request: fetched.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(f"{address}?token={TOKEN}")
        box, keys = tab.locator("#caption"), tab.keyboard

        def press(key, then):
            keys.press(key)
            expect(box).to_have_value(then)

        expect(box).to_have_value("A dog by first in 4")
        press("Enter", "A dog by first in 3")
        keys.press("Control+A")
        keys.type(MARKUP)
        tab.reload()
        expect(box).to_have_value(MARKUP)
        press("Enter", "A dog by first in 2")
        assert [review.item(name)["status"] for name in ("4.png", "3.png")] == ["accepted", "edited"]
        press("Alt+Z", "A dog by first in 3")
        keys.press("Control+A")
        keys.type("Two cats")
        press("Control+Enter", "Two cats by first in 3")
        keys.press("Alt+C")
        expect(tab.locator("#candidates button")).to_have_count(2)
        press("Alt+2", "Another")
        press("Alt+ArrowDown", "A dog by first in 2")
        press("Alt+S", "A dog by first in 1")
        assert review.item("3.png")["text"] == "Another" and review.item("2.png")["skipped"]
        keys.press("Alt+W")
        expect(tab.locator("#words")).to_be_focused()
        keys.press("ArrowRight")
        expect(tab.locator("#picture canvas")).to_have_count(1)
        keys.press("Alt+W")

        other.goto(f"{address}?token={TOKEN}")
        box.fill("Typed here")
        expect(other.locator("#caption")).to_have_value("A dog by first in 1")
        other.locator("#caption").fill(MARKUP)
        other.keyboard.press("Enter")
        expect(other.locator("#caption")).to_have_value("A dog by first in 0")
        box.press("Enter")
        expect(tab.locator("#other-text")).to_contain_text(MARKUP)
        assert box.input_value() == "Typed here" and review.item("1.png")["text"] == MARKUP
        press("Enter", "A dog by first in 0")

        tab.get_by_text("Replace…").press("Enter")
        keys.type("here")
        keys.press("Tab")
        keys.type("there")
        expect(tab.locator("#replace-preview ins")).to_have_text("Typed there")
        tab.locator("#replace-all").press("Enter")
        expect(tab.locator("#message")).to_contain_text("Changed 1 captions")
        assert review.item("1.png")["text"] == "Typed there"
    assert not errors and all(url.startswith(("data:", address)) for url in fetched)
