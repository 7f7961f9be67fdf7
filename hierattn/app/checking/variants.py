"""The likeliest other words for each word of a sentence."""

from typing import NamedTuple

import numpy as np

from hierattn.app.checking.reading import Reader, Reading
from hierattn.app.checking.sentences import Sentence
from hierattn.data.text.lexicon import FUNCTION_WORDS, meanings

#: At most this many of the words that contradict a word are tried, and this many of the captioner's own choice.
RIVALS, SUGGESTIONS = 3, 2
#: The least lead that each kind needs to be tried. A word with less would not have raised a doubt.
RIVAL_LEAD, SUGGESTION_LEAD = -4.0, 2.0
#: Words that begin with the same letters, as "walks" and "walking" do, are taken for forms of one word.
STEM = 4


class Variant(NamedTuple):
    place: int
    word: str
    lead: float  # How much likelier the captioner finds it than the written word, in nats, given the words before.
    contradicts: bool  # False for a word that may only be another way to say the same.


def content_places(sentence: Sentence) -> list[int]:
    """The places of the words that may name something in the picture."""
    return [place for place, word in enumerate(sentence.words) if word.lower() not in FUNCTION_WORDS]


def likeliest_variants(sentence: Sentence, reading: Reading, reader: Reader) -> list[Variant]:
    said = {word.lower() for word in sentence.words}
    tokens, found = np.array(list(reader.whole_words), int), []
    for place in content_places(sentence):
        word, leads = sentence.words[place].lower(), reading.choices[place] - reading.words[place]
        meaning = meanings().get(word)
        rivals = [
            Variant(place, rival, float(leads[reader.first_token(rival if place else rival.capitalize())]), True)
            for rival in (meaning.rivals if meaning else ())
        ]
        found += sorted((x for x in rivals if x.lead > RIVAL_LEAD), key=lambda x: -x.lead)[:RIVALS]
        known = said.union(meaning.synonyms, meaning.rivals) if meaning else said
        ahead = tokens[leads[tokens] > SUGGESTION_LEAD]
        suggestions = (Variant(place, reader.whole_words[x], float(leads[x]), False) for x in ahead)
        others = [x for x in suggestions if x.word not in known and x.word[:STEM] != word[:STEM]]
        found += sorted(others, key=lambda x: -x.lead)[:SUGGESTIONS]
    return found
