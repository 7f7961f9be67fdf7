"""A caption as sentences whose words can be replaced."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from hierattn.data.text.lexicon import FUNCTION_WORDS, meanings

#: SigLIP reads 63 tokens, so a longer sentence is checked in parts of this many words.
MAX_SENTENCE_WORDS = 40
#: Each word costs time, so only this many of a caption's words are checked.
MAX_WORDS = 120
#: No word of English is longer, and a longer run of letters would overflow the models' inputs.
MAX_LETTERS = 30
#: A number such as 3.5, 1,000 or 10:30 is one word.
WORD = re.compile(rf"(?:\d{{1,9}}[.,:/](?=\d)){{0,3}}[^\W_]{{1,{MAX_LETTERS}}}(?:['’][^\W_]{{1,2}}\b)?")
#: A longer run of signs between two words is cut, for the same reason.
MAX_SIGNS = 6
SENTENCE_BREAK = re.compile(r"[.!?]\S*(?=\s)|(?=\n)")


@dataclass(frozen=True)
class Sentence:
    words: tuple[str, ...]
    spans: tuple[tuple[int, int], ...]  # Where each word begins and ends in the caption.
    joints: tuple[str, ...]  # The spaces and signs that come before each word.
    ending: str = "."  # Those that follow the last.

    def pieces(self) -> list[str]:
        """Each word with what comes before it. As in the captioner's own writing, the first has a capital."""
        first, *others = self.words
        return [self.joints[0] + first[0].upper() + first[1:], *map(str.__add__, self.joints[1:], others)]

    @property
    def text(self) -> str:
        return "".join(self.pieces()) + self.ending

    def with_words(self, changes: Mapping[int, str]) -> "Sentence":
        """The sentence with the words at some places replaced, and with the articles before them put right.

        A replacement may be several words, or none.
        """
        words, joints = list(self.words), list(self.joints)
        for place, word in changes.items():
            words[place] = word
            if not word:
                joints[place] = ""
            elif place and words[place - 1].lower() in ("a", "an"):
                words[place - 1] = "an" if word[0].lower() in "aeiou" else "a"
        return Sentence(tuple(words), self.spans, tuple(joints), self.ending)


def looks_english(caption: str) -> bool:
    """True if a quarter of its words are among the commonest in English captions."""
    words = WORD.findall(caption.lower())
    return 4 * sum(word in FUNCTION_WORDS or word in meanings() for word in words) >= max(len(words), 1)


def _tidied(signs: str) -> str:
    """Tokenised captions have a space before each comma and full stop, which the models never saw."""
    signs = re.sub(r"\s+(?=[,;:.!?](\s|$))", "", re.sub(r"\s+", " ", signs))
    return signs if len(signs) <= MAX_SIGNS else signs[: MAX_SIGNS - 1].rstrip() + " "


def _ending(signs: str) -> str:
    signs = _tidied(signs).rstrip(" ,;:")
    return signs if re.search("[.!?]", signs) else f"{signs}."


def split_sentences(caption: str) -> list[Sentence]:
    """The text stays as written, but that a caption in capitals is read in lower case."""
    groups: list[list[tuple[str, tuple[int, int], str]]] = []
    endings, end, is_in_capitals = [], 0, caption.isupper()
    for word in itertools.islice(WORD.finditer(caption), MAX_WORDS):
        between, end = caption[end : word.start()], word.end()
        # A full stop after a few words is more likely to end an abbreviation.
        stop = SENTENCE_BREAK.search(between) if groups and len(groups[-1]) > 2 else None
        if stop or not groups or len(groups[-1]) == MAX_SENTENCE_WORDS:
            cut = stop.end() if stop else len(between) if groups else 0
            endings.append(_ending(between[:cut]))
            groups.append([])
            between = between[cut:].lstrip()
        groups[-1].append((word[0].lower() if is_in_capitals else word[0], word.span(), _tidied(between)))
    endings.append(_ending(WORD.split(caption[end:], 1)[0]))
    sentences = []
    for group, ending in zip(groups, endings[1:], strict=False):
        words, spans, joints = zip(*group, strict=True)
        sentences.append(Sentence(words, spans, joints, ending))
    return sentences
