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


def cider_rows(references: Sequence[Sequence[str]], captions: Sequence[str]) -> Iterator[np.ndarray]:
    """For each caption, its CIDEr-D against every image's references."""
    counted = [[_grams(text) for text in texts] for texts in references]
    documents = Counter(gram for found in counted for gram in set().union(*found))

    def weighed(grams: Counter[Gram]) -> Iterator[tuple[Gram, int, float]]:
        """Each n-gram, its count, and its idf over the norm of its order's vector."""
        idf = {gram: math.log(len(references) / max(documents[gram], 1)) for gram in grams}
        squares = [0.0] * ORDERS
        for gram, count in grams.items():
            squares[len(gram) - 1] += (count * idf[gram]) ** 2
        return ((g, count, idf[g] / math.sqrt(squares[len(g) - 1])) for g, count in grams.items() if idf[g])

    postings: dict[Gram, list[tuple[int, int, float]]] = defaultdict(list)
    for number, grams in enumerate(grams for found in counted for grams in found):
        for gram, count, weight in weighed(grams):
            postings[gram].append((number, count, count * weight))
    lengths = np.array([_bigrams(text) for texts in references for text in texts])
    sizes = np.array([len(texts) for texts in references])
    owners, arrays = np.repeat(np.arange(len(sizes)), sizes), {}
    for caption in captions:
        cosines = np.zeros(len(lengths))
        for gram, count, weight in weighed(_grams(caption)):
            if gram in postings:
                if gram not in arrays:
                    arrays[gram] = [np.array(column) for column in zip(*postings[gram], strict=True)]
                numbers, counts, values = arrays[gram]
                cosines[numbers] += np.minimum(count, counts) * weight * values
        penalty = np.exp(-((lengths - _bigrams(caption)) ** 2) / (2 * SIGMA**2))
        yield 10 / ORDERS * np.bincount(owners, cosines * penalty) / sizes


def self_retrieval(references: Mapping[str, Sequence[str]], candidates: Mapping[str, str]) -> np.ndarray | None:
    """Scores tokenised captions.

    For each image, it gives 1 if its caption scores highest there; a tie of n gives 1 / n.
    """
    if len(references) > MAX_IMAGES:
        return None
    shares = []
    for own, row in enumerate(cider_rows(list(references.values()), [candidates[image] for image in references])):
        best = row >= row.max() * (1 - 1e-9)  # Equal sums can round apart.
        shares.append(best[own] / best.sum())
    return np.array(shares)
