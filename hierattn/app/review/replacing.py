"""Replacing a text in all of a folder's captions."""

import re

import pydantic

from hierattn.app.review.collection import Collection, Item
from hierattn.data.text.cleaning import clean_caption, clean_lines
from hierattn.data.text.vocabulary import UNSPACED
from hierattn.system import files

#: A letter of a script that puts spaces between its words.
LETTER = rf"[^\W{UNSPACED}]"


class Replacement(pydantic.BaseModel):
    """Both texts are taken as typed, and never as patterns."""

    find: str = pydantic.Field(min_length=1, max_length=1000)
    replacement: str = pydantic.Field(max_length=1000)
    whole_words: bool = True
    match_case: bool = False
    digest: str = ""  # That of the preview which the person saw.

    def changes(self, collection: Collection) -> list[tuple[Item, str]]:
        pattern = re.escape(self.find)
        if self.whole_words:
            before = rf"(?<!{LETTER})" if re.match(LETTER, self.find) else ""
            pattern = before + pattern + (rf"(?!{LETTER})" if re.match(LETTER, self.find[-1]) else "")
        compiled, found = re.compile(pattern, 0 if self.match_case else re.IGNORECASE), []
        for item in collection.everything():
            if compiled.search(item.text):
                text = compiled.sub(self._in_place_of, item.text)
                clean_caption(text, item.name)  # This refuses one that has grown too long.
                found.append((item, clean_lines(text)))
        return [(item, text) for item, text in found if text != item.text]

    def _in_place_of(self, found: re.Match[str]) -> str:
        """A word that begins a sentence keeps its capital."""
        has_gained_capital = found[0][0].isupper() and self.find[0].islower()
        return self.replacement[:1].upper() + self.replacement[1:] if has_gained_capital else self.replacement


def digest_of(changes: list[tuple[Item, str]]) -> str:
    """Drafts keep arriving, so only the people's captions must be as they were in the preview."""
    return files.digest([(item.id, item.text, text) for item, text in changes if item.status != "draft"])
