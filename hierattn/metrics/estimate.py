"""The score to expect on new photographs, from a few held-out ones."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from pycocoevalcap.rouge.rouge import Rouge

from hierattn.metrics.retrieval import CiderIndex
from hierattn.metrics.scores import References, apply_protocol

#: With fewer images, an interval is too wide to say anything, and holds the truth less often than it claims.
FEWEST_IMAGES = 20
#: More images than this would change the weights of the words little.
MOST_OTHER_IMAGES = 1000


def too_few(images: int) -> str:
    return f"{images} held-out images are too few for a useful score or interval, which needs {FEWEST_IMAGES}."


def mean_with_interval(values: np.ndarray) -> tuple[float, float, float]:
    """Student's 95% interval. For a few dozen values the bootstrap's is too narrow."""
    quantile = 1.96 + 2.5 / (len(values) - 1)  # This is within 0.3% of Student's, from 20 values on.
    margin = quantile * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean()), float(max(values.mean() - margin, 0)), float(values.mean() + margin)


def estimate(captions: Mapping[str, str], everything: References, metric: str) -> dict[str, Any]:
    """The `metric` of the held-out `captions`, times 100, with an `interval` if there are enough of them.

    CIDEr weighs a word by how few images use it, and among a few dozen every word is rare, which flatters the score.
    So the words are weighed by `everything`, the references of all the captioned images.
    """
    references, candidates = apply_protocol(everything, captions, "standard")
    if metric == "rouge_l":
        values = Rouge().compute_score(references, {image: [text] for image, text in candidates.items()})[1]
    else:
        weighing = dict.fromkeys([*captions, *itertools.islice(everything, MOST_OTHER_IMAGES)], "")
        corpus = CiderIndex(list(apply_protocol(everything, weighing, "standard")[0].values()))
        values = [CiderIndex([references[image]], corpus).scores(text)[0] for image, text in candidates.items()]
    found: dict[str, Any] = {"metric": metric, "images": len(captions), "score": 100 * float(np.mean(values))}
    if len(captions) >= FEWEST_IMAGES:
        found["interval"] = mean_with_interval(100 * np.array(values))[1:]
    return found
