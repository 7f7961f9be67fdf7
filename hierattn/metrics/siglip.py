"""Scores that compare captions with the photographs themselves, from SigLIP's unit vectors of both."""

import numpy as np

#: Captions whose cosines with all the images are held in memory together.
BLOCK = 1024


def finds_own_image(captions: np.ndarray, images: np.ndarray) -> np.ndarray:
    """For each caption, 1 if no image fits it better than its own; a tie of n gives 1 / n."""
    shares = []
    for start in range(0, len(captions), BLOCK):
        cosines = captions[start : start + BLOCK] @ images.T
        is_best = cosines >= cosines.max(1, keepdims=True) - 1e-6
        shares.append(is_best.diagonal(start) / is_best.sum(1))
    return np.concatenate(shares)


def siglip_scores(captions: np.ndarray, images: np.ndarray) -> dict[str, np.ndarray]:
    """Each image's own score: the cosine with its caption, and whether that caption finds it among them all."""
    return {"siglip_match": (captions * images).sum(1), "siglip_recall": finds_own_image(captions, images)}
