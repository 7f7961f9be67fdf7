"""Hallucination and image-text scores, from whatever is known of the images beyond their references."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hierattn.metrics.chair import count_objects
from hierattn.metrics.siglip import siglip_scores
from hierattn.metrics.unsupported import unsupported_words

#: For the first three, lower is better.
ERROR_TITLES = {"unsupported": "Unsupported", "chair_s": "CHAIR-s", "chair_i": "CHAIR-i",
                "siglip_match": "SigLIP match", "siglip_recall": "SigLIP recall"}  # fmt: skip


@dataclass(frozen=True)
class Labels:
    classes: Collection[str]
    by_image: Mapping[str, Collection[str]]  # An image that it lacks has unknown objects, and does not count.


@dataclass(frozen=True)
class Pictures:
    vectors: Mapping[str, np.ndarray]  # SigLIP's, by image.
    text_vectors: Callable[[Sequence[str]], np.ndarray]


@dataclass(frozen=True)
class Evidence:
    labels: Labels | None = None
    pictures: Pictures | None = None

    def resampled(
        self, references: Mapping[str, Sequence[str]], captions: Mapping[str, str], draws: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Times 100, for each row of `draws`, whose columns follow `captions`. The texts are not tokenised."""
        each = {"unsupported": np.array([bool(unsupported_words(x, references[i])) for i, x in captions.items()])}
        if self.pictures:
            images = np.array([self.pictures.vectors[image] for image in captions])
            each |= siglip_scores(self.pictures.text_vectors(list(captions.values())), images)
        scores = {name: draws @ values / draws.sum(1) for name, values in each.items()}
        if self.labels:
            scores |= _chair(self.labels, references, captions, draws)
        return {name: 100 * scores[name] for name in ERROR_TITLES if name in scores}

    def scores(self, references: Mapping[str, Sequence[str]], captions: Mapping[str, str]) -> dict[str, float]:
        found = self.resampled(references, captions, np.ones([1, len(captions)]))
        return {name: float(values[0]) for name, values in found.items()}


def _chair(
    labels: Labels, references: Mapping[str, Sequence[str]], captions: Mapping[str, str], draws: np.ndarray
) -> dict[str, np.ndarray]:
    places = [place for place, image in enumerate(captions) if image in labels.by_image]
    if not places:
        return {}
    labelled = (image for image in captions if image in labels.by_image)
    counts = [count_objects(captions[i], labels.by_image[i], references[i], labels.classes) for i in labelled]
    (named, absent), draws = np.array(counts).T, draws[:, places]
    return {
        "chair_s": draws @ (absent > 0) / np.maximum(draws.sum(1), 1),
        "chair_i": draws @ absent / np.maximum(draws @ named, 1),
    }
