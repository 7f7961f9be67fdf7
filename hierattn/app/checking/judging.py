"""From what the two models say of a sentence and its variants to the chance that it is right.

Neither model's score of a sentence says much by itself. But where a variant with one other word scores far higher
on the same picture, the written word is likely to be wrong. The constants were chosen on validation photographs.
"""

from collections.abc import Collection

import numpy as np

from hierattn.app.checking.variants import Variant

#: The captioner's own choice often only rewords, so its lead counts for less, and it starts behind.
SUGGESTION_WEIGHT, SUGGESTION_HANDICAP = 0.6, 5.0
#: With this much evidence against it, a word is wrong half the time. The odds grow by e for each further SCALE.
HALFWAY, SCALE = 8.0, 2.0
#: The chance that a word is wrong with no evidence against it, and with any amount.
LEAST, MOST = 0.02, 0.95
#: A word with more evidence against it is marked.
DOUBTFUL = 4.0
#: SigLIP's logit at which a caption is as likely to be another picture's, and how fast that changes.
BELONGING_HALFWAY, BELONGING_SLOPE = -9.0, 0.9


def _sigmoid(x: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(x)))


def evidence(variant: Variant, match_gain: float, likelihood_gain: float | None) -> float:
    """The gains are the variant's over the written sentence: in SigLIP's logit, and in the captioner's log-probability.

    Only a variant that contradicts the word is read whole by the captioner.
    """
    if likelihood_gain is not None:
        return match_gain + likelihood_gain
    return match_gain + SUGGESTION_WEIGHT * variant.lead - SUGGESTION_HANDICAP


def chance_of_right_words(against_each_word: Collection[float]) -> float:
    wrong = LEAST + (MOST - LEAST) * _sigmoid((np.array(list(against_each_word)) - HALFWAY) / SCALE)
    return float(np.prod(1 - wrong))


def chance_of_belonging(logit: float) -> float:
    """The chance that a caption with this logit of SigLIP's is about this picture at all."""
    return float(_sigmoid(BELONGING_SLOPE * (logit - BELONGING_HALFWAY)))
