"""Shows a variant of a sentence as a change to the caption's own text."""

from collections.abc import Iterable, Mapping

from hierattn.app.checking.sentences import Sentence
from hierattn.app.checking.verdict import Doubt


def doubt_about(caption: str, sentence: Sentence, changes: Mapping[int, str]) -> Doubt:
    """The doubt runs from the first changed word to the last. What lies between them stays as it was written."""
    new_words = sentence.with_words(changes).words
    start = done = sentence.spans[min(changes)][0]
    suggestion = ""
    for place in range(min(changes), max(changes) + 1):
        (word_start, word_end), word = sentence.spans[place], new_words[place]
        written = caption[word_start:word_end]
        if word == sentence.words[place]:
            word = written
        elif caption.isupper():
            word = word.upper()
        elif place == 0 and written[0].isupper():
            word = word[:1].upper() + word[1:]
        if word:
            suggestion += caption[done:word_start] + word
        done = word_end
    return Doubt(caption[start:done], start, done, suggestion)


def distinct(strongest_first: Iterable[Doubt]) -> list[Doubt]:
    """Doubts may not overlap. A missing word improves a sentence in several places, and only the best is kept."""
    kept: list[Doubt] = []
    for doubt in strongest_first:
        overlaps = any(doubt.start < other.end and other.start < doubt.end for other in kept)
        if not overlaps and all(doubt.suggestion != other.suggestion for other in kept):
            kept.append(doubt)
    return kept
