"""Chooses among a beam's captions with two judges that the captioner does not have.

One is SigLIP's logit that the caption belongs to the picture. The other is the caption's CIDEr against the captions of
similar training photographs, which is known as consensus reranking.
"""

from collections.abc import Sequence

import numpy as np

from hierattn.app.pretrained.neighbours import Mixing, Neighbours
from hierattn.data.encoders.matcher import Matcher


def merits(own: np.ndarray, match: np.ndarray, consensus: np.ndarray, mixing: Mixing) -> np.ndarray:
    """`own` has the merit by which the beam ranked each caption."""
    return own + mixing.match_weight * match + mixing.consensus_weight * consensus


class Reranker:
    def __init__(self, neighbours: Neighbours, matcher: Matcher) -> None:
        self.neighbours, self.matcher = neighbours, matcher

    def merits(self, vector: np.ndarray, captions: Sequence[str], own: np.ndarray) -> np.ndarray:
        """`vector` is SigLIP's vector of the picture."""
        mixing = self.neighbours.mixing
        match = self.matcher.match(vector, captions) if mixing.match_weight else np.zeros(len(captions))
        return merits(own, match, self.neighbours.consensus(vector, captions), mixing)
