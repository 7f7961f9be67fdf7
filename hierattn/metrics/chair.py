"""CHAIR (Rohrbach et al., 2018): how often captions name an object that is not in the picture.

An object is in the picture if its labels or its references say so. The rules are those of the authors' script, so
"orange" always names the fruit. The list of synonyms is our own, so the scores differ from theirs.
"""

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from hierattn.data.text.lexicon import lowercase_words, plural

#: Other words for COCO's classes. Any class is also known by its own name.
SYNONYMS = {
    "person": (
        "man, woman, boy, girl, child, kid, baby, toddler, teenager, adult, guy, lady, gentleman, player, rider, "
        "skier, snowboarder, surfer, skateboarder, skater, cyclist, biker, batter, catcher, umpire, chef, worker, "
        "officer, policeman, soldier, pedestrian, passenger, driver, bride, groom, mother, father, spectator"
    ),
    "bicycle": "bike",
    "car": "automobile, taxi, sedan, suv, minivan, van, jeep",
    "airplane": "plane, jet, aircraft, airliner, jetliner, aeroplane, biplane",
    "motorcycle": "motorbike, motor bike, motor cycle, dirt bike, moped, scooter",
    "bus": "minibus",
    "train": "locomotive, tram, train car",
    "truck": "pickup, lorry, firetruck, fire engine",
    "boat": "ship, sailboat, yacht, canoe, kayak, ferry",
    "traffic light": "stoplight, stop light, traffic signal",
    "fire hydrant": "hydrant",
    "bird": "duck, goose, swan, gull, seagull, pigeon, parrot, owl, eagle, ostrich, pelican",
    "cat": "kitten, kitty",
    "dog": "puppy, pup",
    "horse": "pony, foal",
    "sheep": "lamb, ram",
    "cow": "cattle, bull, calf, ox",
    "bear": "grizzly",
    "backpack": "rucksack",
    "umbrella": "parasol",
    "handbag": "purse",
    "tie": "necktie",
    "suitcase": "luggage",
    "skis": "ski",
    "sports ball": "ball",
    "baseball bat": "bat",
    "baseball glove": "mitt",
    "skateboard": "skate board",
    "surfboard": "surf board",
    "snowboard": "snow board",
    "tennis racket": "racket, racquet",
    "wine glass": "wineglass",
    "cup": "mug",
    "sandwich": "burger, hamburger, cheeseburger",
    "hot dog": "hotdog",
    "donut": "doughnut",
    "cake": "cupcake, cheesecake",
    "chair": "armchair, stool",
    "couch": "sofa",
    "potted plant": "houseplant",
    "dining table": "table, desk",
    "toilet": "urinal, toilet bowl",
    "tv": "television, monitor",
    "laptop": "notebook computer",
    "cell phone": "phone, cellphone, smartphone",
    "oven": "stove",
    "microwave": "microwave oven",
    "refrigerator": "fridge",
    "teddy bear": "teddy, stuffed bear",
    "hair drier": "hair dryer, hairdryer",
}
#: The authors' rules. These phrases hold an object's name, and do not name that object.
NOT_OBJECTS = ("train track",)
#: In "baby elephant" and "passenger jet", the first word names no person.
ANIMALS = ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "animal", "cub")
MODIFIERS = {"baby": ANIMALS, "adult": ANIMALS, "passenger": ("jet", "train")}


@functools.cache
def _phrases(classes: frozenset[str]) -> dict[tuple[str, ...], str | None]:
    found: dict[str, str | None] = {}
    for name in sorted(classes):
        for phrase in filter(None, SYNONYMS.get(name.lower(), "").split(", ")):
            found |= {phrase: name, plural(phrase): name}
    for name in filter(str.strip, sorted(classes)):  # A class's own name wins over another's synonym.
        found |= {name.lower(): name, plural(name.lower()): name}
    found |= dict.fromkeys([*NOT_OBJECTS, *map(plural, NOT_OBJECTS)])
    return {tuple(lowercase_words(phrase)): name for phrase, name in found.items()}


def _longest_phrases(words: Sequence[str], classes: frozenset[str]) -> Iterator[tuple[int, int, str]]:
    """Where each name of a class begins and ends. "Hot dog" names no dog."""
    phrases, start = _phrases(classes), 0
    longest = max(map(len, phrases))
    while start < len(words):
        ends = range(min(start + longest, len(words)), start, -1)
        end = next((end for end in ends if tuple(words[start:end]) in phrases), start + 1)
        if name := phrases.get(tuple(words[start:end])):
            yield start, end, name
        start = end


def named_objects(caption: str, classes: Collection[str]) -> list[str]:
    """The class of each object that the caption names, once for each time."""
    words = lowercase_words(caption)

    def is_modifier(place: int) -> bool:
        nouns = MODIFIERS.get(words[place], ())
        return place + 1 < len(words) and words[place + 1] in (*nouns, *map(plural, nouns))

    return [name for _, end, name in _longest_phrases(words, frozenset(classes)) if not is_modifier(end - 1)]


def count_objects(
    caption: str, labels: Iterable[str], references: Iterable[str], classes: Collection[str]
) -> np.ndarray:
    """How many objects the caption names, and how many of those are not in the picture."""
    present = {*labels, *(name for text in references for name in named_objects(text, classes))}
    named = named_objects(caption, classes)
    return np.array([len(named), sum(name not in present for name in named)])
