"""The likeliest sentences that differ from a given one in a word, a verb, a relation or the order of two words."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from hierattn.app.checking import grammar
from hierattn.app.checking.reading import Reader, Reading
from hierattn.app.checking.sentences import Sentence
from hierattn.data.text.lexicon import FUNCTION_WORDS, meanings

#: A rival contradicts the written word. A suggestion is the captioner's own choice, which may only reword.
Kind = Literal["rival", "suggestion", "verb", "relation", "swap"]
#: At most this many variants of each kind are tried for one word. Swaps are counted for the whole sentence.
MOST: dict[Kind, int] = {"rival": 3, "suggestion": 2, "verb": 2, "relation": 2, "swap": 4}
#: The least lead that each kind needs to be tried. A variant with less would not have raised a doubt.
LEAST_LEAD: dict[Kind, float] = {"rival": -3.0, "suggestion": 3.0, "verb": 0.0, "relation": -1.5, "swap": -3.0}
#: Words that begin with the same letters, as "walks" and "walking" do, are taken for forms of one word.
STEM = 4


class Variant(NamedTuple):
    kind: Kind
    changes: Mapping[int, str]  # The new words, by their places.
    #: How much likelier the captioner finds the first new word than the written one, in nats, given the words before.
    lead: float


def content_places(sentence: Sentence) -> list[int]:
    """The places of the words that may name something in the picture."""
    return [place for place, word in enumerate(sentence.words) if word.lower() not in FUNCTION_WORDS]


def likeliest_variants(sentence: Sentence, reading: Reading, reader: Reader) -> list[Variant]:
    def likeliest(kind: Kind, candidates: Iterable[Mapping[int, str]]) -> list[Variant]:
        variants = []
        for changes in candidates:
            place, word = min(changes.items())
            token = reader.first_token(word if place else word.capitalize())
            variants.append(Variant(kind, changes, float(reading.choices[place, token] - reading.words[place])))
        return sorted((x for x in variants if x.lead > LEAST_LEAD[kind]), key=lambda x: -x.lead)[: MOST[kind]]

    found: list[Variant] = []
    for place in content_places(sentence):
        word = sentence.words[place].lower()
        meaning = meanings().get(word)
        found += likeliest("rival", ({place: rival} for rival in (meaning.rivals if meaning else ())))
        found += likeliest("verb", ({place: verb} for verb in grammar.other_verbs(word)))
        tried = {x.changes[place] for x in found if place in x.changes}
        others = (x for x in _suggestions(sentence, place, reading, reader) if x not in tried)
        found += likeliest("suggestion", ({place: other} for other in others))
    for others_at_one_place in grammar.other_relations(sentence):
        found += likeliest("relation", others_at_one_place)
    return found + likeliest("swap", grammar.swaps(sentence))


def _suggestions(sentence: Sentence, place: int, reading: Reading, reader: Reader) -> Iterator[str]:
    """The words that the captioner much prefers at one place, unless they are known to say the same."""
    word, known = sentence.words[place].lower(), {word.lower() for word in sentence.words}
    if meaning := meanings().get(word):
        known.update(meaning.synonyms, meaning.rivals)
    ahead = np.flatnonzero(reading.choices[place] - reading.words[place] > LEAST_LEAD["suggestion"])
    others = (reader.whole_words[token] for token in ahead if token in reader.whole_words)
    return (other for other in others if other not in known and other[:STEM] != word[:STEM])
