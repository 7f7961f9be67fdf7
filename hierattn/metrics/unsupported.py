"""An estimate of a caption's errors that needs no labels: the things it says that none of its references says."""

from collections.abc import Iterable

from hierattn.data.text.lexicon import lowercase_words, meanings

#: A reference that leaves out a place or an action seldom contradicts it, so those do not count.
KINDS = ("colour", "count", "person", "object", "sport")


def checked_words(caption: str) -> list[str]:
    """The caption's colours, counts, people, objects and sports."""
    return [word for word in lowercase_words(caption) if word in meanings() and meanings()[word].kind in KINDS]


def unsupported_words(caption: str, references: Iterable[str]) -> list[str]:
    """Those of its checked words for which no reference has the word or a synonym."""
    said = {word for text in references for word in lowercase_words(text)}
    return [word for word in checked_words(caption) if said.isdisjoint(meanings()[word].synonyms)]
