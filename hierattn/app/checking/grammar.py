"""Changes to a sentence that keep its grammar and alter what it claims: another verb or relation, or a swap.

There is no parser. Each change is a guess from the words' forms, and the captioner finds a bad guess unlikely.
"""

import itertools
from collections.abc import Iterator

from hierattn.app.checking.sentences import Sentence
from hierattn.data.text.lexicon import FUNCTION_WORDS, meanings

#: Verbs that can take each other's place, each in its three forms. The second group takes an object.
VERBS = (
    "stand stands standing, sit sits sitting, lie lies lying, walk walks walking, run runs running, "
    "jump jumps jumping, swim swims swimming, fly flies flying, climb climbs climbing, sleep sleeps sleeping, "
    "fall falls falling, dance dances dancing, hang hangs hanging, float floats floating, graze grazes grazing, "
    "kneel kneels kneeling, smile smiles smiling, cry cries crying",
    "hold holds holding, carry carries carrying, ride rides riding, wear wears wearing, push pushes pushing, "
    "pull pulls pulling, throw throws throwing, catch catches catching, kick kicks kicking, drop drops dropping, "
    "eat eats eating, drink drinks drinking, cut cuts cutting, watch watches watching, wash washes washing, "
    "feed feeds feeding, chase chases chasing, read reads reading, swing swings swinging, fly flies flying",
)
#: Each group's verbs in one form, such as "standing", "sitting" and "lying".
_VERBS_OF_ONE_FORM = [
    same_form for group in VERBS for same_form in zip(*(verb.split() for verb in group.split(", ")), strict=True)
]
#: In a group, commas separate relations that exclude each other, and bars separate ways to say one of them.
RELATIONS = (
    "on|on top of|atop, under|underneath|beneath|below, next to|beside|near|by, behind, in front of, "
    "in|inside|inside of, over|above, outside|outside of, far from",
    "up, down",
    "into, out of",
    "toward|towards, away from",
    "with, without",
)
#: Each way to say a relation, longest first, with the other relations of its group.
_OTHER_RELATIONS = sorted(
    (
        (way.split(), [other.split("|")[0] for other in group.split(", ") if other != relation])
        for group in RELATIONS
        for relation in group.split(", ")
        for way in relation.split("|")
    ),
    key=lambda pair: -len(pair[0]),
)


def other_verbs(word: str) -> list[str]:
    """Verbs of the same form that the lexicon does not list as the word's rivals already."""
    found = [verb for same_form in _VERBS_OF_ONE_FORM if word in same_form for verb in same_form]
    known = meanings()[word].rivals if word in meanings() else ()
    return [verb for verb in dict.fromkeys(found) if verb != word and verb not in known]


def other_relations(sentence: Sentence) -> Iterator[list[dict[int, str]]]:
    """For each relation in the sentence, the changes that put another in its place."""
    words, place = [word.lower() for word in sentence.words], 1
    while place < len(words):
        way, others = next((x for x in _OTHER_RELATIONS if words[place : place + len(x[0])] == x[0]), ([""], []))
        if others:
            yield [dict.fromkeys(range(place, place + len(way)), "") | {place: other} for other in others]
        place += len(way)


def _phrases(sentence: Sentence) -> list[list[int]]:
    """The places of each run of words that may be a noun with its attributes before it."""
    phrases: list[list[int]] = [[]]
    for place, word in enumerate(map(str.lower, sentence.words)):
        is_verb = bool(phrases[-1]) and (word.endswith("ing") or bool(other_verbs(word)))
        if word in FUNCTION_WORDS or is_verb or "," in sentence.joints[place]:
            phrases.append([])
        if word not in FUNCTION_WORDS and not is_verb:
            phrases[-1].append(place)
    return [phrase for phrase in phrases if phrase]


def swaps(sentence: Sentence) -> Iterator[dict[int, str]]:
    """The changes that exchange the nouns of two phrases, or an attribute of each."""
    first, *others = sentence.words
    words = [first.lower() if first.istitle() else first, *others]
    for one, other in itertools.combinations(_phrases(sentence), 2):
        for a, b in [(one[-1], other[-1]), *itertools.product(one[:-1], other[:-1])]:
            if words[a].lower() != words[b].lower():
                yield {a: words[b], b: words[a]}
