"""One self-contained web page on which each word shows its attention."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hierattn.app.folders.drafts import Mark
from hierattn.app.folders.stores.base import Caption
from hierattn.app.server.assembly import assemble
from hierattn.data.images.pixels import load_image, thumbnail
from hierattn.plots.views import grid_side
from hierattn.system.files import parse_json, read_text

if TYPE_CHECKING:
    import numpy as np

    from hierattn.app.captioning.description import Description


def _photo(pixels: "np.ndarray") -> str:
    return "data:image/jpeg;base64," + base64.b64encode(thumbnail(pixels, 480)).decode()


def attention_entry(result: "Description") -> dict[str, Any]:
    arrays = {
        "grid": result.global_attention,
        "objects": result.local_attention,
        "boxes": result.boxes,
        "sentinel": result.sentinel,
    }
    if result.global_attention is not None and not grid_side(result.global_attention.shape[1]):
        del arrays["grid"]
    return {
        "words": result.words,
        "given_words": result.given_words,
        "caption": result.caption,
        "confidence": result.confidence,
        "truncated": result.truncated,
        "alternatives": [other.caption for other in result.alternatives],
        "view": result.view,
        **{key: values.astype(float).round(6).tolist() for key, values in arrays.items() if values is not None},
    }


def page_entry(name: str, result: "Description", model: str) -> dict[str, Any]:
    """The mark goes into the page's table, so that training does not take its captions for a person's."""
    marks = [str(Mark.of(model, "unknown", found.caption)) for found in (result, *result.alternatives)]
    return {"name": name, "photo": _photo(result.image), "marks": marks, **attention_entry(result)}


def stored_entry(image: Path, captions: Sequence[Caption]) -> dict[str, Any]:
    """An entry with no attention, for captions that were there before the job."""
    texts = []  # Each with its mark. A person's caption stays whole, and each line of a draft is a caption.
    for caption in captions:
        if caption.is_draft and caption.mark:
            texts += [
                (line, str(caption.mark.moved_to(line, image))) for line in caption.text.splitlines() if line.strip()
            ]
        else:
            texts.append((caption.text, ""))
    return {
        "name": str(image),
        "words": [],
        "caption": texts[0][0],
        "alternatives": [text for text, _ in texts[1:]],
        "marks": [mark for _, mark in texts],
        "confidence": captions[0].confidence if captions[0].is_draft else None,
        "author": "an earlier draft" if captions[0].is_draft else "a person's caption",
        "photo": _photo(load_image(image)),
    }


def entries_in(path: Path) -> list[dict[str, Any]]:
    """The entries of a page that `page` wrote earlier."""
    found = re.search('<script id="entries"[^>]*>(.*?)</script>', read_text(path)) if path.exists() else None
    return parse_json(found[1], path)["entries"] if found else []


def page(entries: list[dict[str, Any]], live: bool = False, notice: str = "", skipped: Sequence[str] = ()) -> str:
    """A `live` page takes photographs, and asks the server that it came from for their entries."""
    return assemble("gallery.html", {"entries": entries, "live": live, "notice": notice, "skipped": skipped})
