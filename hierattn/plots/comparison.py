"""A page of the images on which runs differ most."""

import base64
from collections.abc import Mapping
from html import escape

from hierattn.metrics.comparison import Comparison

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Where the runs differ most</title>
<style>
  :root { color-scheme: light dark; font-family: system-ui, sans-serif; }
  body { margin: 1.5rem; }
  section { display: flex; flex-wrap: wrap; gap: 1rem; align-items: start; margin: 1.5rem 0; }
  img { width: 256px; }
  table { flex: 1 24rem; }
  th, td { text-align: start; vertical-align: top; padding: 0.2rem 0.6rem; overflow-wrap: anywhere; }
  th { width: 25%; }
  td:last-child { width: 4rem; text-align: end; }
  .reference { color: GrayText; font-size: 0.9rem; }
</style>
<h1>Where the runs differ most</h1>
"""


def comparison_page(comparison: Comparison, pictures: Mapping[str, bytes]) -> str:
    sections = []
    for image in comparison.most_different():
        rows = [f"<tr><th>{escape(image)}<td><td>CIDEr"]
        rows += [
            f'<tr><th>{escape(comparison.title(name))}<td dir="auto">{escape(captions[image])}'
            f"<td>{comparison.cider[name][image]:.0f}"
            for name, captions in comparison.captions.items()
        ]
        rows += [
            f'<tr class="reference"><th>reference<td dir="auto">{escape(x)}<td>' for x in comparison.references[image]
        ]
        encoded = base64.b64encode(pictures.get(image, b"")).decode()
        picture = f'<img alt="" src="data:image/jpeg;base64,{encoded}">' if encoded else ""
        sections.append(f"<section>{picture}<table>{''.join(rows)}</table></section>\n")
    return HEAD + ("".join(sections) or "<p>The runs give every image the same caption.</p>\n")
