"""Replacing a text in all of a folder's captions."""

import re
import secrets
from typing import Any, NamedTuple

import pydantic

from hierattn.app.review.collection import Collection, Item
from hierattn.data.text.cleaning import clean_caption, clean_lines
from hierattn.data.text.vocabulary import UNSPACED
from hierattn.system.errors import UserError

#: A letter of a script that puts spaces between its words.
LETTER = rf"[^\W{UNSPACED}]"
PREVIEWED, MOST_PREVIEWS = 100, 10


class Replacement(pydantic.BaseModel):
    """Both texts are taken as typed, and never as patterns."""

    find: str = pydantic.Field(min_length=1, max_length=1000)
    replacement: str = pydantic.Field(max_length=1000)
    whole_words: bool = True
    match_case: bool = False

    def changes(self, collection: Collection) -> list["Replaced"]:
        pattern = re.escape(self.find)
        if self.whole_words:
            before = rf"(?<!{LETTER})" if re.match(LETTER, self.find) else ""
            pattern = before + pattern + (rf"(?!{LETTER})" if re.match(LETTER, self.find[-1]) else "")
        compiled, found = re.compile(f"({pattern})", 0 if self.match_case else re.IGNORECASE), []
        for item in collection.everything():
            for old in (item.text, *(item.others if collection.store.changes_later_captions else ())):
                # Every second piece is a match.
                pieces = [(x, self._in_place_of(x) if n % 2 else x) for n, x in enumerate(compiled.split(old))]
                if len(pieces) > 1:
                    clean_caption(text := "".join(new for _, new in pieces), item.name)  # It may have grown too long.
                    found.append(Replaced(item, old, clean_lines(text), pieces))
        # A later caption that became empty could not be found again, to undo that.
        return [x for x in found if x.new != x.old and (x.new or x.old == x.item.text)]

    def _in_place_of(self, found: str) -> str:
        """A word that begins a sentence keeps its capital."""
        has_gained_capital = found[0].isupper() and self.find[0].islower()
        return self.replacement[:1].upper() + self.replacement[1:] if has_gained_capital else self.replacement


class Replaced(NamedTuple):
    item: Item
    old: str
    new: str
    pieces: list[tuple[str, str]]  # Each piece of the old text, with what it becomes.


class Previews:
    """A replacement changes exactly what its preview showed, and does so once."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._shown: dict[str, list[Replaced]] = {}

    def show(self, asked: Replacement) -> dict[str, Any]:
        changes, ticket = asked.changes(self._collection), secrets.token_hex(8)
        self._shown = dict(list(self._shown.items())[-MOST_PREVIEWS:]) | {ticket: changes}
        examples = [{"name": change.item.name, "pieces": change.pieces} for change in changes[:PREVIEWED]]
        return {"count": len(changes), "examples": examples, "ticket": ticket}

    def carry_out(self, ticket: str) -> dict[str, Any]:
        if (changes := self._shown.pop(ticket, None)) is None:
            raise UserError("that preview has been used or is too old; type a letter to see a new one")
        count, undo = self._collection.rewrite([(change.item, change.old, change.new) for change in changes])
        return {"count": count, "left": len(changes) - count, "undo": undo}
