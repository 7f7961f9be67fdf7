"""`check`'s verdicts as lines, as JSON and as a page."""

import base64
import dataclasses
from collections.abc import Sequence
from html import escape
from typing import Any

from hierattn.app.checking.verdict import Verdict
from hierattn.data.images.pixels import load_image, thumbnail
from hierattn.data.text.cleaning import printable
from hierattn.system.errors import UserError

FOREIGN = "It may be about another picture."
LEGEND = (
    "<mark>Marked</mark> words are doubted, and the words in brackets after them fit the photograph better. The "
    "confidence estimates the chance that the caption is right."
)
#: The page holds its pictures, so it shows only this many of the worst captions.
MOST_ON_A_PAGE = 500
HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Captions to check</title>
<style>
  :root { color-scheme: light dark; background: Canvas; color: CanvasText; font-family: system-ui, sans-serif; }
  body { margin: 1.5rem; overflow-wrap: anywhere; }
  main { display: grid; gap: 2rem; grid-template-columns: repeat(auto-fill, minmax(min(280px, 100%), 1fr)); }
  figure { margin: 0; }
  img { max-width: 100%; max-height: 55vh; }
  p { margin: 0.3rem 0; }
  small { opacity: 0.75; }
</style>
<h1>Captions to check</h1>
"""


def as_line(verdict: Verdict) -> str:
    marked = "".join(f"[{text} -> {doubt.suggestion}?]" if doubt else text for text, doubt in verdict.parts())
    return "\t".join([f"{verdict.confidence:.2f}", str(verdict.image), marked, *[FOREIGN] * verdict.is_foreign])


def as_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "image": str(verdict.image),
        "caption": verdict.caption,
        "confidence": float(f"{verdict.confidence:.4g}"),  # The worst differ only far behind the decimal point.
        "doubts": [dataclasses.asdict(doubt) for doubt in verdict.doubts],
    }


def _figure(verdict: Verdict) -> str:
    try:
        encoded = base64.b64encode(thumbnail(load_image(verdict.image, at_least=400), 400)).decode()
        picture = f'<img alt="" src="data:image/jpeg;base64,{encoded}">'
    except UserError:  # The file has gone since it was checked.
        picture = ""
    marked = "".join(
        f"<mark>{escape(text)}</mark> <small>({escape(doubt.suggestion)}?)</small>" if doubt else escape(text)
        for text, doubt in verdict.parts()
    )
    note = f"Confidence {verdict.confidence:.2f}. {FOREIGN * verdict.is_foreign}<br>{escape(printable(verdict.image))}"
    return f'<figure>{picture}<figcaption><p dir="auto">{marked}</p><small>{note}</small></figcaption></figure>\n'


def page(verdicts: Sequence[Verdict], skipped: Sequence[str], uncaptioned: Sequence[str] = ()) -> str:
    shown = verdicts[:MOST_ON_A_PAGE]
    summary = f"<p>{len(shown):,} of {len(verdicts):,} captions, with the likeliest to be wrong first.</p>\n"
    summary += f"<p>{LEGEND}</p>\n"
    if uncaptioned:
        names = escape(printable(", ".join(uncaptioned)))
        summary += f"<details><summary>{len(uncaptioned):,} images have no caption</summary>{names}</details>\n"
    problems = "".join(f"<p><small>Skipped {escape(printable(reason))}</small></p>\n" for reason in skipped)
    return f"{HEAD}{summary}{problems}<br><main>\n{''.join(map(_figure, shown))}</main>\n"
