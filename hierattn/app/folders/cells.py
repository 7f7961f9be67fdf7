"""The captions in one cell of a table."""

import ast
import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hierattn.app.folders.columns import CAPTION_COLUMNS, YES, key_of
from hierattn.data.text.cleaning import MAX_CAPTION_CHARACTERS
from hierattn.data.text.vocabulary import UNSPACED
from hierattn.system.errors import UserError

#: What spreadsheets, pandas and databases write where they have no value.
NO_VALUE = re.compile(
    r"#(N/A|N/D|NV|NAME\?|[A-Z_/0]{3,12}[!?])|#{3,}|Err:\d{3}"
    r"|nan|NaN|NA|N/A|n/a|<NA>|None|null|NULL|\\N|\[object Object\]"
)
#: VizWiz marks its stock answers and its spam, and its own reader leaves them out.
FLAGS = ("is_precanned", "is_rejected")


QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""


def text_of(item: Any) -> Any:
    """An item's text, which is empty where the item only says that there is none."""
    if isinstance(item, dict):
        item = next((item[key] for key in ("raw", "caption", "text") if key in item), item)
    if isinstance(item, float) and item != item:
        return ""
    if not isinstance(item, str):
        return item
    # pandas leaves Excel's escapes for line breaks in the text, and they then reach CSV files too.
    return "" if NO_VALUE.fullmatch(item.strip()) else re.sub("_x000[9AD]_", " ", item)


def flag_of(item: Any) -> str | None:
    marks = item.items() if isinstance(item, dict) else ()
    return next(
        (key for key, x in marks if key[:2].lower() == "is" and key_of(key) in FLAGS and str(x).lower() in YES), None
    )


def items_of(value: Any, where: str) -> list[Any]:
    """A cell's captions. A table holds a list as the text that JSON, Python or NumPy prints for it."""
    if isinstance(value, list):
        nested = (_in_object(item) if isinstance(item, dict) else [item] for item in value)
        return [item for items in nested for item in items if item is not None]
    if isinstance(value, dict):
        return _in_object(value)
    if not isinstance(value, str) or len(value) > 10 * MAX_CAPTION_CHARACTERS:
        return [] if value is None else [value]
    if re.fullmatch(rf"\s*[\[({{]\s*(?:{QUOTED}\s*(?:,\s*)?)+[\])}}]\s*|\[\]", value, re.DOTALL):
        return list(_literals(re.findall(QUOTED, value, re.DOTALL), where)) or [""]
    if re.match(r"""\s*\[?\s*\{\s*["'][^"']*["']\s*:""", value):
        return items_of(_parse_object(value, where), where)
    if re.match(r"""\s*\[\s*[\[{]?\s*["']""", value) and re.search(r"""["']\s*[,:]\s*["']""", value):
        raise UserError(f"{where}: this looks like a list, but not a whole one of captions; give one caption a row")
    return [value]


def _in_object(item: dict[str, Any]) -> list[Any]:
    """An object is one caption, unless it holds a list of them, as in `{"text": ["A dog.", "A pet."]}`."""
    lists = [item[key] for key in CAPTION_COLUMNS if isinstance(item.get(key), list)]
    return lists[0] if len(lists) == 1 and not isinstance(text_of(item), str) else [item]


def _parse_object(text: str, where: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text.strip())
    raise UserError(f"{where}: this looks like JSON, but is not whole; give one caption a row, as plain text")


def _literals(quoted: Iterable[str], where: str) -> Iterator[str]:
    for text in quoted:
        try:
            yield json.loads(text, strict=False) if text[0] == '"' and "\\x" not in text else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            raise UserError(f"{where}: cannot read {text:.40} in this list of captions") from None


def refuse_word_lists(lists: Iterable[list[Any]], path: Path) -> None:
    """A tokenised caption would otherwise be read as one caption for each word."""
    long = [items for items in lists if len(items) > 2 and all(isinstance(item, str) for item in items)]
    words = [
        items
        for items in long
        if not any(" " in item.strip() for item in items)
        and len(re.sub(f"[{UNSPACED}]", "...", "".join(items))) < 12 * len(items)
    ]
    if 2 * len(words) > len(long) or any(len(items) > 5 for items in words):
        raise UserError(
            f"{path}: {words[0]!s:.60} could be one caption's words, or a caption each; join the words with spaces, "
            "or give each caption a row of its own"
        )
