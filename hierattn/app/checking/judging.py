"""From what the two models say of a sentence and its variants to the chance that it is right.

A sentence's fit to its picture is the captioner's log-probability plus SigLIP's logit. The fit ranks two sentences
about one picture well, but it varies much between pictures. So the strongest sign of an error is a variant that fits
the same picture far better. docs/photographs/checking.md says how the constants were chosen.
"""

from collections.abc import Sequence

import numpy as np

from hierattn.app.checking.variants import Variant

#: The weight of SigLIP's logit beside the captioner's log-probability.
MATCH_WEIGHT = 1.1
#: A variant that gains less log-probability than this is no evidence, and SigLIP does not read it.
LEAST_GAIN = -1.0
#: The captioner's own choice of a word often only rewords, so it starts behind.
SUGGESTION_HANDICAP = 3.0
#: Several variants with like evidence count for more than one. At 0, only the strongest would count.
POOLING = 2.0
#: A token is forgiven this much log-probability, so that a long sentence is not taken for a wrong one.
TOKEN_ALLOWANCE = 2.7
#: The log-odds that a sentence is right: where they start, and the weights of its fit and of the evidence against it.
PRIOR, FIT_WEIGHT, EVIDENCE_WEIGHT = 2.2, 0.058, 0.155
#: No evidence takes the chance below this, so a wrong word still ranks above another picture's caption.
LEAST_CHANCE = 0.05
#: A variant with more evidence is shown.
DOUBTFUL = 6.0
#: SigLIP's logit at which a caption is as likely to be another picture's, and how fast that changes.
BELONGING_HALFWAY, BELONGING_SLOPE = -9.0, 0.9


def _sigmoid(x: float) -> float:
    return float(np.exp(-np.logaddexp(0, -x)))


def fit(log_probability: float, logit: float) -> float:
    return float(log_probability + MATCH_WEIGHT * logit)


def evidence(variant: Variant, its_fit: float, own_fit: float) -> float:
    """How strongly a variant speaks against the sentence as it was written."""
    return its_fit - own_fit - (SUGGESTION_HANDICAP if variant.kind == "suggestion" else 0)


def chance_of_being_right(own_fit: float, tokens: int, against: Sequence[float]) -> float:
    """`against` has each variant's evidence."""
    pooled = POOLING * np.logaddexp.reduce(np.array([0, *against]) / POOLING)
    log_odds = PRIOR + FIT_WEIGHT * (own_fit + TOKEN_ALLOWANCE * tokens) - EVIDENCE_WEIGHT * pooled
    return LEAST_CHANCE + (1 - LEAST_CHANCE) * _sigmoid(log_odds)


def chance_of_belonging(logit: float) -> float:
    """The chance that a caption with this logit of SigLIP's is about this picture at all."""
    return _sigmoid(BELONGING_SLOPE * (logit - BELONGING_HALFWAY))
