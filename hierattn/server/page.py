"""One self-contained web page on which each word shows its attention."""

import base64
import json
from pathlib import Path
from typing import Any

from hierattn.images.pixels import thumbnail
from hierattn.inference.captioner import Description
from hierattn.plots.views import grid_side


def page_entry(name: str, result: Description, view: tuple[float, ...]) -> dict[str, Any]:
    arrays = {
        "grid": result.global_attention,
        "objects": result.local_attention,
        "boxes": result.boxes,
        "sentinel": result.sentinel,
    }
    if result.global_attention is not None and not grid_side(result.global_attention.shape[1]):
        del arrays["grid"]
    return {
        "name": name,
        "words": result.words,
        "caption": result.caption,
        "confidence": result.confidence,
        "truncated": result.truncated,
        "alternatives": [other.caption for other in result.alternatives],
        "view": view,
        "photo": "data:image/jpeg;base64," + base64.b64encode(thumbnail(result.image, 480)).decode(),
        **{key: values.astype(float).round(6).tolist() for key, values in arrays.items() if values is not None},
    }


def page(entries: list[dict[str, Any]], live: bool = False, notice: str = "") -> str:
    """A `live` page takes photographs, and asks the server that it came from for their entries."""
    # With every < escaped, no caption or file name can close the script element. The page adds them only as text.
    content = json.dumps({"entries": entries, "live": live, "notice": notice}, separators=(",", ":")).replace(
        "<", "\\u003c"
    )
    return Path(__file__).with_name("page.html").read_text(encoding="utf-8").replace("ENTRIES", content)
