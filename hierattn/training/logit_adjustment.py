"""Post-hoc logit adjustment (Menon et al., 2021): each word's logit loses a share of its log-frequency."""

import contextlib
from collections.abc import Iterator

import numpy as np

from hierattn.models.base import CaptionModel
from hierattn.models.weights import arrays, assign


@contextlib.contextmanager
def adjusted(model: CaptionModel, share: float, word_counts: np.ndarray) -> Iterator[None]:
    """Only the model knows which of its weights hold the word prior, so it is asked for that and for an even one."""
    trained = arrays(model)
    try:
        model.start_at_frequencies(word_counts + 1)
        prior = arrays(model)
        model.start_at_frequencies(np.ones_like(word_counts))
        assign(model, {name: trained[name] - share * (prior[name] - even) for name, even in arrays(model).items()})
        yield
    finally:
        assign(model, trained)
