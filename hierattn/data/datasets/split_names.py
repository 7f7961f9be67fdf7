"""The words for the three splits, in cells and in the names of files, sheets and folders."""

import re
from collections.abc import Iterable

SPLITS = ("train", "val", "test")
#: The value of `data.splits` that ignores whatever splits the files give.
SEEDED = "seeded"
SPLIT_NAMES = {"train": "train", "training": "train", "trn": "train", "val": "val", "valid": "val",
               "validation": "val", "validate": "val", "dev": "val", "test": "test", "testing": "test", "tst": "test",
               "eval": "test", "evaluation": "test", "holdout": "test", "restval": "restval"}  # fmt: skip
WORD = re.compile("|".join(sorted(SPLIT_NAMES, key=len, reverse=True)))
#: Words that may stand beside a split's name without changing its meaning.
FILLER = re.compile(
    r"([\W\d_]|flickr_?\d+k|coco|images?|imgs?|photos?|pictures?|data|sets?|splits?|list|files|ids|names)*"
)


def _readings(name: str) -> list[tuple[str, tuple[str, str]]]:
    """Each split that the name holds, with what is before and after it."""
    name = name.lower()
    return [(SPLIT_NAMES[m[0]], (name[: m.start()], name[m.end() :])) for m in WORD.finditer(name)]


def split_named(name: str) -> str | None:
    """The split that a name such as `Train`, `val2017` or `test_images` stands for."""
    return next((split for split, rest in _readings(name) if all(map(FILLER.fullmatch, rest))), None)


def splits_named(names: Iterable[str]) -> dict[str, str]:
    """The split of each name. Names that differ only in their split, such as `toystrain` and `toystest`, count too."""
    found, families = {}, dict[tuple[str, str], dict[str, str]]()
    for name in names:
        if split := split_named(name):
            found[name] = split
        for split, rest in _readings(name):
            families.setdefault(rest, {})[name] = split
    for family in families.values():
        found |= family if len(set(family.values())) > 1 else {}
    return found


def split_mentioned(name: str) -> str | None:
    """The split that is a word of its own in the name, as in `my_test` and `myTest` but not in `latest`."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None
