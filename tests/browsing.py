"""A real browser for the tests of the pages."""

import contextlib
import shutil

import pytest


@contextlib.contextmanager
def chromium():
    """Yields a browser's context, whose tabs share their storage. An error in any page fails the test."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        context, errors = playwright.chromium.launch(executable_path=program).new_context(), []
        context.on("weberror", lambda error: errors.append(error.error))
        yield context
        assert not errors


def assert_accessible(tab):
    """axe-core finds nothing serious, in light or dark."""
    from axe_playwright_python.sync_playwright import Axe

    for scheme in ("light", "dark"):
        tab.emulate_media(color_scheme=scheme)
        found = Axe().run(tab).response["violations"]
        serious = [(x["id"], x["nodes"][0]["html"]) for x in found if x["impact"] in ("serious", "critical")]
        assert not serious, serious


def lose_next_request(tab, path):
    """The page's next request to `path` fails, as it does when the server has stopped.

    Playwright's `route` can miss a request that an open page sends just after the call, so the page itself is changed.
    """
    tab.evaluate(
        """(path) => {
            const reach = window.fetch;
            window.fetch = (address, options) => {
                if (!address.startsWith(path)) return reach(address, options);
                window.fetch = reach;
                return Promise.reject(new TypeError("Failed to fetch"));
            };
        }""",
        path,
    )
