"""The captions in the text of a sidecar: one on each line, or one that takes several lines."""

import itertools
import re

from hierattn.data.text.vocabulary import UNSPACED

#: Image generators add their settings below the prompt.
GENERATOR_SETTINGS = re.compile(r"^\s*(Negative prompt:|Steps: \d+,)", re.MULTILINE | re.IGNORECASE)
SENTENCE_END = re.compile(r"""[.!?。！？।؟]["'”’)]*$""")
#: A short word before a full stop, such as St. or Mr., does not end a sentence.
SENTENCE_BREAK = re.compile(r"\w{4}[.!?।؟] +\S|[。！？]\s*\w")
HEADING = re.compile(r"#+ |\*\*|.*:$")


def captions_in(text: str) -> list[str]:
    if settings := GENERATOR_SETTINGS.search(text):
        return [text[: settings.start()]]
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(lines) < 2:
        return lines
    if _are_tags(lines):
        return [", ".join(line.rstrip(",") for line in lines)]
    if _are_paragraphs(text, lines) or _are_wrapped(lines) or any(map(HEADING.match, lines[:-1])):
        return [" ".join(lines)]
    return lines


def _are_tags(lines: list[str]) -> bool:
    def words(line: str) -> float:
        """Scripts without spaces count by their length."""
        return max(len(line.split()), len(re.findall(f"[{UNSPACED}]", line)) / 3, len(line) / 16)

    counts = [words(line) for line in lines]
    is_short = sum(counts) <= 2 * len(lines) and min(counts) <= 1
    return all(line.endswith(",") for line in lines[:-1]) or (is_short and not any(map(SENTENCE_END.search, lines)))


def _are_paragraphs(text: str, lines: list[str]) -> bool:
    """Blank lines part the paragraphs of one description, unless they only space out a list of single sentences."""
    is_spaced_list = len(lines) > 2 and not any(map(SENTENCE_BREAK.search, lines))
    return bool(re.search(r"\S\s*\n[^\S\n]*\n\s*\S", text)) and not is_spaced_list


def _are_wrapped(lines: list[str]) -> bool:
    """True if a sentence runs on from one line into the next, in a text that has capitals and full stops."""
    is_punctuated = lines[0][0].isupper() and bool(SENTENCE_END.search(lines[-1]))
    runs_on = [not SENTENCE_END.search(above) and below[0].islower() for above, below in itertools.pairwise(lines)]
    return is_punctuated and 2 * sum(runs_on) >= len(runs_on)
