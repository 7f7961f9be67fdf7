"""A run's captioned photographs, whose captions compete with the model's own for a photograph that looks like them.

Every candidate caption gets two estimates of its CIDEr. One takes the captions of similar photographs as the
references, and the other takes the candidates themselves, by the model's probability of each. `share` weighs the two,
and follows from which did better on the user's validation images.
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hierattn.config.validation import Checked, Positive, Weight, build, check_value
from hierattn.metrics.retrieval import CiderIndex
from hierattn.metrics.scores import tokenized
from hierattn.runs.arrays import load_arrays, save_arrays
from hierattn.runs.run import NEIGHBOURS, Run
from hierattn.runs.source import CaptionerSource
from hierattn.system.errors import UserError

FORMAT_VERSION = 1
#: The photographs that vote, those of them whose captions are candidates, and the most captions of each that are.
VOTERS, NOMINATORS, CAPTIONS_EACH = 40, 8, 5
#: The values that `tuned` tries, and the most photographs that it tries them on.
RIDGES, SHARPNESSES, TRIALS = (0.3, 1.0, 3.0, 100.0), (1.0, 2.0, 4.0, 8.0), 300
#: A photograph this similar to another is nearly a copy of it, and would flatter copying in a trial.
NEAR_COPY = 0.97
#: A caption has a score for each photograph, and this many scores are remembered in all.
CACHED_SCORES = 4_000_000


@dataclass(frozen=True)
class Mixing(Checked):
    #: Similarity is a photograph's weight in a ridge regression, which discounts what all the photographs share.
    #: With a large ridge it is just the cosine. A photograph's vote is its similarity to the power of `sharpness`.
    ridge: Positive = 1.0
    sharpness: Positive = 2.0
    share: Weight = 0.5  # The weight of the neighbours' estimate. The model's has the rest.
    #: A run that reranks copies nothing. It gives these weights to SigLIP's logit and to the neighbours' estimate.
    match_weight: Weight = 0.0
    consensus_weight: Weight = 0.0


class Neighbours:
    def __init__(self, vectors: np.ndarray, captions: Sequence[Sequence[str]], mixing: Mixing) -> None:
        """`vectors` has SigLIP's unit vector of each photograph."""
        self.vectors, self.captions, self.mixing = vectors.astype(np.float32), captions, mixing
        self._mean = self.vectors.mean(0)
        self._centred = self._centre(self.vectors)
        self.index = CiderIndex([[tokenized(text) for text in texts] for texts in captions])
        self._scores = functools.lru_cache(max(64, CACHED_SCORES // len(vectors)))(
            lambda caption: self.index.scores(tokenized(caption))
        )
        self._regression = functools.cache(self._solve)

    def _centre(self, vectors: np.ndarray) -> np.ndarray:
        centred = vectors - self._mean
        return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-6)

    def _solve(self, ridge: float) -> np.ndarray:
        """`[width, photographs]`: what a centred vector is multiplied by, to give its similarity to each."""
        x = self._centred
        return np.linalg.solve(x.T @ x + np.float32(ridge) * np.eye(x.shape[1], dtype=np.float32), x.T)

    def _votes(self, vector: np.ndarray, mixing: Mixing, is_trial: bool = False) -> np.ndarray:
        """In a trial the vector is one of our own, so it and its near copies have no vote."""
        similarity = np.maximum(self._centre(vector) @ self._regression(mixing.ridge), 0) + 1e-9
        if is_trial:
            similarity[self._centred @ self._centre(vector) > NEAR_COPY] = 1e-12
        similarity[np.argsort(-similarity)[VOTERS:]] = 0
        votes = (similarity / similarity.max()).astype(float) ** mixing.sharpness
        return votes / votes.sum()

    def _ranked(self, votes: np.ndarray) -> list[str]:
        nearest = np.argsort(-votes, kind="stable")[:NOMINATORS]
        candidates = dict.fromkeys(text for image in nearest for text in self.captions[image][:CAPTIONS_EACH])
        return sorted(candidates, key=lambda caption: -(self._scores(caption) @ votes))

    def best_captions(self, vector: np.ndarray) -> list[str]:
        """The captions of the most similar photographs, first those that the others agree with most."""
        return self._ranked(self._votes(vector, self.mixing))

    def consensus(self, vector: np.ndarray, captions: Sequence[str]) -> np.ndarray:
        """Each caption's CIDEr, with the captions of the similar photographs as its references."""
        votes = self._votes(vector, self.mixing)
        return np.array([self._scores(caption) @ votes for caption in captions])

    def merits(self, vector: np.ndarray, captions: Sequence[str], likelihoods: Sequence[float]) -> np.ndarray:
        """`likelihoods` has the model's log-probability of each candidate."""
        by_neighbours, texts = self.consensus(vector, captions), [tokenized(caption) for caption in captions]
        chances = np.exp(np.array(likelihoods) - max(likelihoods))
        chances[[text in texts[:place] for place, text in enumerate(texts)]] = 0  # A repeated candidate counts once.
        candidates = CiderIndex([[text] for text in texts], self.index)
        by_model = np.array([candidates.scores(text) @ chances for text in texts])
        # Each estimate is taken as a share of its best, since the model is far surer of itself than it should be.
        by_neighbours, by_model = (x / max(x.max(), 1e-9) for x in (by_neighbours, by_model))
        return self.mixing.share * by_neighbours + (1 - self.mixing.share) * by_model

    def tuned(self) -> Mixing:
        """The similarity under which each photograph is best captioned from the others."""
        tried = np.random.default_rng(0).permutation(len(self.vectors))[:TRIALS]

        def total(mixing: Mixing) -> float:
            chosen = (self._ranked(self._votes(self.vectors[image], mixing, is_trial=True))[0] for image in tried)
            return sum(self._scores(caption)[image] for caption, image in zip(chosen, tried, strict=True))

        return max((Mixing(*pair) for pair in itertools.product(RIDGES, SHARPNESSES)), key=total)

    def save(self, path: Path) -> None:
        note = {"format_version": FORMAT_VERSION, "captions": self.captions, "mixing": dataclasses.asdict(self.mixing)}
        text = np.frombuffer(json.dumps(note).encode(), np.uint8)  # As an array, it is covered by the file's checksum.
        save_arrays(path, {"vectors": self.vectors.astype(np.float16), "json": text})

    @classmethod
    def load(cls, path: Path) -> "Neighbours":
        arrays, _ = load_arrays(path)
        note = json.loads(arrays["json"].tobytes())
        if note["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer hierattn; upgrade it")
        captions = check_value(list[list[str]], note["captions"], f"{path}: captions")
        return cls(arrays["vectors"], captions, build(Mixing, note["mixing"]))


def share_of_copying(copying: float, model: float) -> float:
    """From the two validation scores. It moves smoothly, since a few dozen images cannot decide a close race."""
    return 0.5 if copying == model else float(copying**4 / (copying**4 + model**4))


def has_neighbours(source: CaptionerSource, phase: str | None = None) -> bool:
    if not (isinstance(source, Run) and source.config.uses_neighbours):
        return False
    phase = phase or source.default_phase
    return source.is_done(phase) and source.phase_file(phase, NEIGHBOURS).exists()


def load_neighbours(source: CaptionerSource, phase: str | None = None) -> Neighbours | None:
    """The captioned photographs that the phase copies from or reranks by, if it has any."""
    if isinstance(source, Run) and has_neighbours(source, phase):
        return Neighbours.load(source.phase_file(phase or source.default_phase, NEIGHBOURS))
    return None


def save_neighbours(run: Run, phase: str, neighbours: Neighbours) -> None:
    neighbours.save(run.phase_file(phase, NEIGHBOURS))
