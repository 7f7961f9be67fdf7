"""Whether the box that a captioner attends to most, as it names an object, is that object."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

#: Captions seldom use COCO's own word for this class.
PEOPLE = """people man men woman women boy boys girl girls child children kid kids guy guys lady ladies""".split()
IRREGULAR = {"person": PEOPLE, "mouse": ["mice"], "knife": ["knives"]}
OVERLAP = 0.5


def mentions(words: Sequence[str], classes: Collection[str]) -> Iterator[tuple[int, str]]:
    """The place of each class's name or English plural, and the class. "Hot dog" names no dog."""
    forms = {
        tuple(form.lower().split()): name
        for name in classes
        for form in (name, f"{name}s", f"{name}es", *IRREGULAR.get(name, ()))
        if form != "orange"  # In captions, "orange" is most often the colour.
    }
    place, longest = 0, max(map(len, forms), default=0)
    while place < len(words):
        phrases = (tuple(word.lower() for word in words[place : place + n]) for n in range(longest, 0, -1))
        phrase = next((phrase for phrase in phrases if phrase in forms), None)
        if phrase:
            yield place, forms[phrase]
        place += len(phrase) if phrase else 1


def overlaps(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Intersection over union, `[ours, theirs]`. Boxes are left, top, right, bottom."""
    corners = np.minimum(ours[:, None, 2:], theirs[:, 2:]) - np.maximum(ours[:, None, :2], theirs[:, :2])
    common = corners.clip(0).prod(2)
    first, second = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (ours, theirs))
    return common / np.maximum(first[:, None] + second - common, 1e-12)


def judge(
    words: Sequence[str], attention: np.ndarray, boxes: np.ndarray, truth: Mapping[str, np.ndarray]
) -> list[dict[str, float]]:
    """One entry for each object named. `truth` has each class's `[n, 4]` boxes, and `attention` is `[word, box]`."""
    judged = []
    for place, name in mentions(words, truth):
        right = (overlaps(boxes, truth[name]) >= OVERLAP).any(1)
        judged.append(
            {
                "named_present": float(len(truth[name]) > 0),
                "named_attended": float(right[attention[place].argmax()]),
                "named_by_chance": right.sum() / max(boxes.any(1).sum(), 1),
                "named_first_box": float(right[0]),
            }
        )
    return judged


def summarize(judged: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """How many objects are named, and each share of them in per cent."""
    shares = {key: 100 * float(np.mean([x[key] for x in judged])) for key in (judged[0] if judged else ())}
    return {"named_objects": len(judged), **shares}
