"""A caption as sentences whose words can be swapped one at a time."""

import re
from dataclasses import dataclass

from hierattn.text.lexicon import FUNCTION_WORDS, meanings

#: SigLIP reads 63 tokens, so a longer sentence is checked in parts of this many words.
MAX_SENTENCE_WORDS = 40
#: Each word costs time, so only this many of a caption's words are checked.
MAX_WORDS = 120
#: No word of English is longer, and a longer run of letters would overflow the models' inputs.
MAX_LETTERS = 30
WORD = re.compile(rf"[^\W_]{{1,{MAX_LETTERS}}}(?:['’][^\W_]{{1,2}}\b)?")
#: What is kept of the text between two words.
JOINT = re.compile(r"^-$|[,;:]")


@dataclass(frozen=True)
class Sentence:
    words: tuple[str, ...]
    spans: tuple[tuple[int, int], ...]  # Where each word begins and ends in the caption.
    joints: tuple[str, ...]  # What comes before each word: nothing, a space, a hyphen, or a comma and a space.

    def pieces(self) -> list[str]:
        """Each word with what comes before it. As in the captioner's own writing, the first has a capital."""
        first, *others = self.words
        return [first[0].upper() + first[1:], *map(str.__add__, self.joints[1:], others)]

    @property
    def text(self) -> str:
        return "".join(self.pieces()) + "."

    def with_word(self, place: int, word: str) -> "Sentence":
        """The sentence with one word replaced, and with the article before it put right."""
        words = [*self.words[:place], word, *self.words[place + 1 :]]
        if place and words[place - 1].lower() in ("a", "an"):
            words[place - 1] = "an" if word[0] in "aeiou" else "a"
        return Sentence(tuple(words), self.spans, self.joints)


def looks_english(caption: str) -> bool:
    """True if a quarter of its words are among the commonest in English captions."""
    words = WORD.findall(caption.lower())
    return 4 * sum(word in FUNCTION_WORDS or word in meanings() for word in words) >= max(len(words), 1)


def split_sentences(caption: str) -> list[Sentence]:
    """A caption in capitals is read in lower case."""
    groups: list[list[tuple[str, tuple[int, int], str]]] = []
    end, is_in_capitals = 0, caption.isupper()
    for _, word in zip(range(MAX_WORDS), WORD.finditer(caption), strict=False):
        between, end = caption[end : word.start()], word.end()
        is_new = not groups or len(groups[-1]) == MAX_SENTENCE_WORDS
        # A full stop after a few words is more likely to end an abbreviation.
        if is_new or (re.search(r"[.!?]\S*\s|\n", between) and len(groups[-1]) > 2):
            groups.append([])
        mark = JOINT.search(between)
        joint = " " if not mark else "-" if mark[0] == "-" else ", "
        groups[-1].append((word[0].lower() if is_in_capitals else word[0], word.span(), joint))
    return [Sentence(*zip(*group, strict=True)) for group in groups]
