"""A person's captions of similar photographs, which need no training: as candidates, and as drafts.

Each of their captions is a trial of copying, since its nearest photograph's caption is right for it or is not. Copying
drafts a photograph that is as near to a captioned one as the trials that were nearly all right.
"""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hierattn.app.review.collection import Item

#: What the marks of copied drafts call their model.
COPYING = "copying"
#: Two photographs whose SigLIP vectors have this cosine show the same kind of scene.
ALIKE = 0.75
FEWEST_RIGHT_TRIALS, LEAST_SHARE_RIGHT = 3, 0.8
#: A copy is right if it has this share of the caption's words, in their order.
NEARLY_THE_SAME = 0.9
MOST_SOURCES, MOST_TRIALS = 5000, 500


class Copy(NamedTuple):
    text: str
    confidence: float


def _is_right(copy: str, caption: str) -> bool:
    return difflib.SequenceMatcher(None, copy.casefold().split(), caption.casefold().split()).ratio() >= NEARLY_THE_SAME


class SimilarPhotographs:
    def __init__(self) -> None:
        #: SigLIP's unit vectors, by the photographs' ids. One that cannot be read has None.
        self.vectors: dict[str, np.ndarray | None] = {}
        self._sources: tuple[list[tuple[str, str, str]], np.ndarray] = [], np.zeros(0)  # Ids, names and captions.
        self._least_cosine: float | None = None
        self._confidence = 0.0
        self._copies: dict[str, Copy | None] = {}

    @property
    def is_drafting(self) -> bool:
        return self._least_cosine is not None

    def learn_from(self, items: Sequence[Item]) -> None:
        known = [item for item in items if item.is_persons and self.vectors.get(item.id) is not None]
        known.sort(key=lambda item: item.status == "yours")  # What the person has read here comes first.
        sources = [(item.id, item.name, item.text) for item in known[:MOST_SOURCES]]
        if sources == self._sources[0]:
            return
        matrix = np.array([self.vectors[image] for image, _, _ in sources])
        self._sources, self._copies, self._least_cosine = (sources, matrix), {}, None
        count = min(MOST_TRIALS, sum(item.status != "yours" for item in known))
        if len(sources) < 2 or not count:
            return
        cosines = matrix[:count] @ matrix.T - 2 * np.eye(count, len(matrix))
        trials = [
            (row.max(), _is_right(sources[row.argmax()][2], own[2])) for row, own in zip(cosines, sources, strict=False)
        ]
        right = 0
        for tried, (cosine, is_right) in enumerate(sorted(trials, key=lambda trial: -trial[0]), 1):
            right += is_right
            if is_right and right >= max(FEWEST_RIGHT_TRIALS, LEAST_SHARE_RIGHT * tried):
                self._least_cosine, self._confidence = float(cosine), right / (tried + 1)

    def nearest(self, item: Item, count: int) -> list[tuple[str, str, float]]:
        """Different captions of other photographs, each with its photograph's name and cosine."""
        (sources, matrix), vector = self._sources, self.vectors.get(item.id)
        found: dict[str, tuple[str, str, float]] = {}
        if sources and vector is not None:
            cosines = matrix @ vector
            for place in np.argsort(-cosines):
                image, name, text = sources[place]
                if image != item.id:
                    found.setdefault(text, (text, name, float(cosines[place])))
                if len(found) == count:
                    break
        return list(found.values())

    def copy_for(self, item: Item) -> Copy | None:
        if self._least_cosine is None or item.id not in self.vectors:
            return None
        if item.id not in self._copies:
            near = [text for text, _, cosine in self.nearest(item, 1) if cosine >= self._least_cosine]
            # A sidecar's draft of several lines would be several drafts.
            self._copies[item.id] = Copy(near[0], self._confidence) if near and "\n" not in near[0] else None
        return self._copies[item.id]
