"""The manual's links lead somewhere, and those to a line of source lead to the code that they quote."""

import re

import pytest
import yaml
from commands import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_is_true(page):
    prose = re.sub("```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    for text, path, anchor in re.findall(r"\[([^]]*)]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if target.suffix == ".py" and anchor:
            lines = enumerate(target.read_text(encoding="utf-8").splitlines(), 1)
            assert anchor in [f"L{number}" for number, line in lines if text.strip("`") in line], f"{text} in {path}"
        elif anchor:
            assert anchor in anchors(target), f"{path}#{anchor}"


def test_the_pages_that_the_source_names_exist():
    for folder in ("hierattn", "experiments", "examples"):
        for path in (x for x in (REPOSITORY / folder).rglob("*") if x.suffix in (".py", ".yaml")):
            for page in re.findall(r"docs/[\w/-]+\.md", path.read_text(encoding="utf-8")):
                assert (REPOSITORY / page).exists(), f"{path} names {page}"


def test_the_readme_links_the_papers_that_the_citation_file_names():
    readme = (REPOSITORY / "README.md").read_text(encoding="utf-8")
    yan, dognin = yaml.safe_load((REPOSITORY / "CITATION.cff").read_text(encoding="utf-8"))["references"]
    assert all(fact in readme for fact in (yan["title"], yan["doi"], yan["url"], dognin["title"]))
