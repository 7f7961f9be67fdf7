"""Where a generated text's sentences end, and whether it has begun to repeat itself."""

import re

from hierattn.data.text.vocabulary import space_out

#: A full stop after one of these, or after a single letter, ends no sentence.
ABBREVIATIONS = "mr|mrs|ms|dr|st|mt|jr|sr|vs|no|prof|ave|approx"
SENTENCE_END = re.compile(r"""[.!?。！？।]["”’')]*$""")
NOT_AN_END = re.compile(rf"(?:(?:^|[\s.])(?:{ABBREVIATIONS}|[a-z])|(?:^|[.:]\s+)\d\d?)\.$", re.IGNORECASE)
#: A text loops if it repeats a run of this many words, or says a shorter phrase this many times in a row.
REPEATED_WORDS, REPEATS_IN_A_ROW = 9, 4


def words_of(text: str) -> list[str]:
    return space_out(text).split()


def ends_sentence(text: str) -> bool:
    """The number of an item in a list, as in "1.", ends no sentence either."""
    return bool(SENTENCE_END.search(text)) and not NOT_AN_END.search(text)


def sentences_of(text: str) -> list[str]:
    """The finished sentences."""
    found, current = [], ""
    for part in re.findall(r"\s*[^\s。！？]+[。！？]*", text):
        current += part
        if ends_sentence(current):
            found.append(current.strip())
            current = ""
    return found


def has_just_looped(text: str) -> bool:
    """True if the end of the text repeats a sentence, a long run of words, or a phrase over and over."""
    if ends_sentence(text) and len(sentences := sentences_of(text)) > len(set(sentences)):
        return True
    if re.search(r"([^\W\d]{1,4})\1{7}$", text):  # A word goes on for ever.
        return True
    words = [word.strip(".,;").lower() for word in text.split()]
    last = words[-REPEATED_WORDS:]
    if any(words[start : start + REPEATED_WORDS] == last for start in range(len(words) - REPEATED_WORDS)):
        return True
    return any(words[-size * REPEATS_IN_A_ROW :] == words[-size:] * REPEATS_IN_A_ROW for size in (1, 2) if words)
