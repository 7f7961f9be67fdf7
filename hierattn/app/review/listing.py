"""Which photographs the page lists, in what order, and what it is told of each."""

import functools
import re
import unicodedata
from collections.abc import Callable
from typing import Any

from hierattn.app.checking.verdict import Verdict
from hierattn.app.review.collection import Collection, Item
from hierattn.app.review.similar import COPYING

FILTERS: dict[str, Callable[[Item], bool]] = {
    "all": lambda item: True,
    "todo": lambda item: item.status in ("draft", "yours") or (item.status == "none" and not item.is_touched),
    "lost": lambda item: item.lost is not None,
}


@functools.lru_cache(100_000)
def _folded(text: str) -> str:
    """Without capitals and accents, so that "cafe" finds "Café"."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


def listed(collection: Collection, show: str, search: str, order: str) -> tuple[list[Item], int]:
    """The photographs, and how many more the search would find without the filter."""
    skipped, wanted, matching = collection.journal.skipped, _folded(search.strip()), collection.snapshot()
    if wanted:
        matching = [x for x in matching if any(wanted in _folded(text) for text in (x.text, x.name, *x.others))]
    filters = FILTERS | {"skipped": lambda item: item.name in skipped}
    found = list(filter(filters.get(show, lambda item: item.status == show), matching))

    def doubt(item: Item) -> tuple[bool, int, float, str]:
        group = 0 if item.confidence is not None else {"draft": 0, "none": 1, "yours": 2}.get(item.status, 3)
        return item.name in skipped, group, 1.0 if item.confidence is None else item.confidence, item.name

    found.sort(key=doubt if order == "confidence" else lambda item: item.name)
    return found, len(matching) - len(found) if wanted else 0


def _mended(item: Item) -> list[dict[str, str]]:
    """For each doubt, the caption with the suggested word, and with the article that this needs."""
    found = []
    for doubt in item.doubts:
        ending = "n" if doubt.suggestion[:1].lower() in "aeiou" else ""
        start = re.sub(r"\b([Aa])n? $", rf"\g<1>{ending} ", item.text[: doubt.start])
        found.append(
            {
                "word": doubt.word,
                "suggestion": doubt.suggestion,
                "text": start + doubt.suggestion + item.text[doubt.end :],
            }
        )
    return found


def as_json(collection: Collection, item: Item) -> dict[str, Any]:
    shown = {
        key: getattr(item, key) for key in ("id", "name", "text", "others", "status", "confidence", "lost", "problem")
    }
    parts = Verdict(item.path, item.text, 0, list(item.doubts), False).parts()
    mark = item.draft_mark
    return shown | {
        "skipped": item.name in collection.journal.skipped,
        "is_copy": mark is not None and mark.model == COPYING,
        "parts": [(text, doubt is not None) for text, doubt in parts] if item.doubts else [],
        "mended": _mended(item),
    }
