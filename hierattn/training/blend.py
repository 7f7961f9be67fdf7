"""The weights that a phase validates and keeps, where they are not the ones that it trains."""

import contextlib
from collections.abc import Iterator

import numpy as np

from hierattn.config.schema import Phase
from hierattn.models.base import CaptionModel
from hierattn.models.weights import arrays, assign


class Blend:
    """`(1 - start_share) * trained + start_share * start`, less `logit_adjustment` times the word prior.

    The first is WiSE-FT (Wortsman et al., 2022), and the second is from Menon et al., 2021.
    """

    def __init__(self, model: CaptionModel, phase: Phase, word_counts: np.ndarray | None) -> None:
        """The model holds the weights that the phase starts from. Without a word prior, there are no counts."""
        self.model, self.share, start = model, phase.start_share, arrays(model)
        self.fixed = {name: self.share * x for name, x in start.items()}
        if word_counts is not None:
            # Only the model knows which of its weights hold the prior.
            model.start_at_frequencies(word_counts + 1)
            prior = arrays(model)
            model.start_at_frequencies(np.ones_like(word_counts))
            for name, even in arrays(model).items():
                self.fixed[name] -= phase.logit_adjustment * (prior[name] - even)
            assign(model, start)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        trained = arrays(self.model)
        assign(self.model, {name: (1 - self.share) * x + self.fixed[name] for name, x in trained.items()})
        try:
            yield
        finally:
            assign(self.model, trained)
