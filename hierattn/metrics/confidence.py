"""A captioner's confidence: the chance that its caption has no error.

Each word is one more chance to be wrong, so the confidence falls with the caption's whole surprisal `S`, in nats:

    confidence = 1 / (1 + (S / S_half)^2)

The mean surprisal of a word would not do, since it falls as a caption runs on.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from hierattn.metrics.unsupported import checked_words, unsupported_words

#: The surprisal at which half of smolvlm's captions have an error. A run may find its own on validation.
USUAL_HALFWAY = 14.5
#: A model is very sure of a loop. So a token that repeats a run of this many costs at least this many nats.
REPEATED_RUN, REPEAT_SURPRISAL = 5, 2.0
#: With fewer references, too much that is true goes unsaid for them to show errors.
FEWEST_IMAGES, FEWEST_REFERENCES = 100, 3


def surprisal(tokens: Sequence[int], log_probabilities: Sequence[float], given: int = 0) -> float:
    """That of the tokens after the first `given`, which the user chose."""
    total, runs = 0.0, set()
    for end, log_probability in enumerate(log_probabilities, 1):
        run = tuple(tokens[max(end - REPEATED_RUN, 0) : end])
        if end > given:
            total += max(-float(log_probability), REPEAT_SURPRISAL if run in runs else 0.0)
        runs.add(run)
    return total


def confidence(surprisals: np.ndarray | float, halfway: float) -> np.ndarray:
    return 1 / (1 + (np.asarray(surprisals) / halfway) ** 2)


def fit_halfway(surprisals: Sequence[float], right: float) -> float:
    """The value at which the confidences add up to the number of `right` captions."""
    choices = np.geomspace(0.1, 1000, 1000)
    misses = [abs(confidence(np.array(surprisals), halfway).sum() - right) for halfway in choices]
    return float(choices[np.argmin(misses)])


def calibrate(
    captions: Mapping[str, str], surprisals: Mapping[str, float], references: Mapping[str, Sequence[str]]
) -> float | None:
    """A run's own `S_half`, with unsupported words as the errors. It is None where the references cannot show those."""
    images = [image for image in captions if len(references[image]) >= FEWEST_REFERENCES]
    if len(images) < FEWEST_IMAGES or 2 * sum(bool(checked_words(captions[x])) for x in images) < len(images):
        return None
    right = sum(not unsupported_words(captions[image], references[image]) for image in images)
    return fit_halfway([surprisals[image] for image in images], np.clip(right, 1, len(images) - 1))
