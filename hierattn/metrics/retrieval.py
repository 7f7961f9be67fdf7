"""Self-retrieval: whether a caption fits its own image's references better than any other image's, by CIDEr-D."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

ORDERS, SIGMA = 4, 6.0
#: The work grows with the square of the number of images.
MAX_IMAGES = 20_000

Gram = tuple[str, ...]


def _grams(text: str) -> Counter[Gram]:
    words = text.split()
    return Counter(tuple(words[i : i + n]) for n in range(1, ORDERS + 1) for i in range(len(words) - n + 1))


def _bigrams(text: str) -> int:
    """pycocoevalcap's measure of length."""
    return max(len(text.split()) - 1, 0)


class CiderIndex:
    """Scores a caption against every image's references at once. All the texts are tokenised."""

    def __init__(self, references: Sequence[Sequence[str]], corpus: "CiderIndex | None" = None) -> None:
        """Words are weighed by how few images' references use them, here or in the `corpus`."""
        counted = [[_grams(text) for text in texts] for texts in references]
        self.images: int = corpus.images if corpus else len(references)
        self.documents: Counter[Gram] = (
            corpus.documents if corpus else Counter(gram for found in counted for gram in set().union(*found))
        )
        self._postings: dict[Gram, list[tuple[int, int, float]]] = defaultdict(list)
        for number, grams in enumerate(grams for found in counted for grams in found):
            for gram, count, weight in self._weighed(grams):
                self._postings[gram].append((number, count, count * weight))
        self._lengths = np.array([_bigrams(text) for texts in references for text in texts])
        self._sizes = np.array([len(texts) for texts in references])
        self._owners = np.repeat(np.arange(len(references)), self._sizes)
        self._arrays: dict[Gram, list[np.ndarray]] = {}

    def _weighed(self, grams: Counter[Gram]) -> Iterator[tuple[Gram, int, float]]:
        """Each n-gram, its count, and its idf over the norm of its order's vector."""
        idf = {gram: math.log(self.images / max(self.documents[gram], 1)) for gram in grams}
        squares = [0.0] * ORDERS
        for gram, count in grams.items():
            squares[len(gram) - 1] += (count * idf[gram]) ** 2
        return ((g, count, idf[g] / math.sqrt(squares[len(g) - 1])) for g, count in grams.items() if idf[g])

    def scores(self, caption: str) -> np.ndarray:
        """The caption's CIDEr-D for each image."""
        cosines = np.zeros(len(self._lengths))
        for gram, count, weight in self._weighed(_grams(caption)):
            if gram in self._postings:
                if gram not in self._arrays:
                    self._arrays[gram] = [np.array(column) for column in zip(*self._postings[gram], strict=True)]
                numbers, counts, values = self._arrays[gram]
                cosines[numbers] += np.minimum(count, counts) * weight * values
        penalty = np.exp(-((self._lengths - _bigrams(caption)) ** 2) / (2 * SIGMA**2))
        return 10 / ORDERS * np.bincount(self._owners, cosines * penalty) / self._sizes


def self_retrieval(references: Mapping[str, Sequence[str]], candidates: Mapping[str, str]) -> np.ndarray | None:
    """Scores tokenised captions.

    For each image, it gives 1 if its caption scores highest there; a tie of n gives 1 / n.
    """
    if len(references) > MAX_IMAGES:
        return None
    shares, index = [], CiderIndex(list(references.values()))
    for own, image in enumerate(references):
        row = index.scores(candidates[image])
        best = row >= row.max() * (1 - 1e-9)  # Equal sums can round apart.
        shares.append(best[own] / best.sum())
    return np.array(shares)
