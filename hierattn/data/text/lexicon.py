"""English words whose choice can make a caption wrong, in groups of words that contradict each other.

In a group, commas separate the meanings and bars separate the synonyms of one meaning. A word takes its meaning from
the first group that has it.
"""

import functools
import re
from typing import NamedTuple

#: Each group has a kind of error, and says whether its words are nouns that take a plural.
GROUPS = [
    ("colour", False, "red, orange, yellow|gold, green, blue, purple, pink, brown|tan|beige, black, white, "
                      "gray|grey|silver"),
    ("count", False, "one, two, three, four, five, six, seven, eight, nine, ten"),
    ("person", True, "man|guy|gentleman, woman|lady, boy, girl, baby|toddler|infant"),
    ("person", True, "man, woman, child|kid"),
    ("object", True, "dog|puppy, cat|kitten, horse|pony, cow|bull, sheep|lamb, goat, elephant, bear, zebra, giraffe,"
                     " bird|duck, pig, deer, monkey, rabbit, squirrel, fish, lion, tiger, camel, donkey, fox, wolf, "
                     "turtle, snake"),
    ("object", True, "car|van|taxi, truck, bus, train, airplane|plane|jet, boat|ship, motorcycle|motorbike|scooter, "
                     "bicycle|bike, helicopter, tractor"),
    ("object", True, "pizza, sandwich, cake, donut|doughnut, banana, apple, carrot, salad, hamburger|burger, hotdog,"
                     " cookie, pie, tomato, potato, egg, lemon, strawberry, grape, onion, sausage, steak"),
    ("object", False, "broccoli, rice, pasta, soup, bread, cheese, meat, chicken, fruit, corn, lettuce"),
    ("object", False, "wine, beer, coffee, tea, milk, juice"),
    ("object", True, "table, desk, chair, bench, couch|sofa, bed, shelf, counter, cabinet, toilet, sink, "
                     "bathtub|tub, shower, refrigerator|fridge, oven|stove, microwave, toaster, mirror, window, "
                     "door, fireplace"),
    ("object", True, "laptop|computer, television|tv|monitor, phone|cellphone, keyboard, mouse, remote, camera, "
                     "book, clock, lamp, vase, toothbrush, guitar, piano, pillow, towel, candle"),
    ("object", True, "plate, bowl, cup|mug, bottle, fork, knife, spoon, pan|pot, box, basket, tray"),
    ("object", True, "ball, frisbee, kite, racket|racquet, bat, skateboard, surfboard, snowboard, ski, stick, "
                     "umbrella, suitcase, backpack, purse|handbag, flag, sign, hydrant, balloon"),
    ("object", True, "shirt, jacket|coat, dress, suit, hat|cap, helmet, tie, scarf, glove, shoe"),
    ("object", True, "tree, flower, rock, fence, wall, building|house, tower, bridge, tent, statue"),
    ("sport", False, "tennis, baseball, soccer, football, basketball, hockey, volleyball, golf"),
    ("place", True, "beach, field, street|road, park, forest, mountain, river, lake, ocean|sea, pool, desert"),
    ("place", True, "kitchen, bathroom, bedroom, office, restaurant, store|shop, airport, station"),
    ("place", False, "grass, snow, sand, water, dirt"),
    ("action", False, "standing, sitting, lying|laying, walking, running, jumping, swimming, flying, climbing"),
    ("action", False, "eating, drinking, cooking, reading, sleeping, throwing, catching, cutting"),
    ("action", False, "skiing, snowboarding, surfing, skateboarding"),
]  # fmt: skip
IRREGULAR_PLURALS = {
    "man": "men", "woman": "women", "gentleman": "gentlemen", "policeman": "policemen", "businessman": "businessmen",
    "fisherman": "fishermen", "child": "children", "person": "people", "sheep": "sheep", "deer": "deer",
    "fish": "fish", "mouse": "mice", "goose": "geese", "ox": "oxen", "knife": "knives", "calf": "calves",
    "shelf": "shelves", "scarf": "scarves", "tomato": "tomatoes", "potato": "potatoes", "wolf": "wolves",
}  # fmt: skip
#: These words name nothing that a picture shows.
FUNCTION_WORDS = frozenset(
    """a an the this that these those there here it its he she they them his her their him who which what whom whose
    is are was were be been being has have had do does can could will would may might and or but so as if while when
    where of in on at to from with without by for near next beside behind under over above below between into onto
    out up down off through across along around against among inside outside toward towards during about after before
    not no some several many few each other another both all very also too just together top front side middle back
    image picture photo photograph view shot close closeup background foreground shown seen shows showing""".split()
)


class Meaning(NamedTuple):
    kind: str
    synonyms: tuple[str, ...]  # In the singular and the plural.
    rivals: tuple[str, ...]  # One word for each other meaning of the group, in the same grammatical number.


def lowercase_words(text: str) -> list[str]:
    """The runs of letters and digits, in lower case."""
    return re.findall(r"[^\W_]+", text.lower())


def plural(noun: str) -> str:
    """The plural of a noun, or of a phrase that ends in one."""
    *before, last = noun.split()
    if last in IRREGULAR_PLURALS:
        last = IRREGULAR_PLURALS[last]
    elif last.endswith(("s", "x", "ch", "sh")):
        last += "es"
    elif last.endswith("y") and last[-2] not in "aeiou":
        last = last[:-1] + "ies"
    else:
        last += "s"
    return " ".join([*before, last])


@functools.cache
def meanings() -> dict[str, Meaning]:
    """What each word of the groups means, in lower case."""
    found: dict[str, Meaning] = {}
    for kind, has_plurals, group in GROUPS:
        singulars = [meaning.split("|") for meaning in group.split(", ")]
        plurals = [list(map(plural, words)) for words in singulars]
        numbers = [singulars, plurals] if has_plurals else [singulars]
        for forms in numbers:
            for place, words in enumerate(forms):
                synonyms = tuple(word for number in numbers for word in number[place])
                rivals = tuple(other[0] for other in forms if other is not words)
                for word in words:
                    found.setdefault(word, Meaning(kind, synonyms, rivals))
    return found
