"""Scores on resampled sets of images, for confidence intervals over images and seeds."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from hierattn.metrics import meteor as meteor_jar
from hierattn.metrics.retrieval import self_retrieval

RESAMPLES = 1000


def resampling(images: int) -> np.ndarray:
    """How often each image is drawn, `[1 + RESAMPLES, images]`; the first row is the set itself.

    Every system gets the same draws, so differences between systems are paired.
    """
    draws = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), RESAMPLES)
    return np.vstack([np.ones(images), draws])


def interval(values: np.ndarray) -> tuple[float, float, float]:
    """The score, and the ends of its 95% percentile interval."""
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return float(values[0]), float(low), float(high)


def over_seeds(runs: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of several seeds' resampled scores, with resamples that vary as both the images and the seeds do.

    Resampling a few seeds (Sellam et al., 2022) gives intervals that are too narrow. So each resample of the images
    is shifted by the standard error over seeds, times draws from Student's distribution.
    """
    mean, error = np.mean(runs, 0), deviation(runs) / np.sqrt(len(runs))
    if error and (spread := np.var(mean[1:])):
        # A seed is lucky on some images and unlucky on others. That luck is in the standard error already, so it is
        # taken out of the resamples.
        luck = np.var(np.array(runs)[:, 1:] - mean[1:], 1).sum() / (len(runs) * (len(runs) - 1))
        mean = mean[0] + (mean - mean[0]) * np.sqrt(max(1 - min(luck, error**2) / spread, 0))
    return _shifted(mean, error, len(runs) - 1)


def difference(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> np.ndarray:
    """`over_seeds` for the difference of two means. With as many seeds on each side, they are paired in order."""
    if len(first) == len(second):
        return over_seeds([one - other for one, other in zip(first, second, strict=True)])
    freedom = len(first) + len(second) - 2
    pooled = np.sqrt(sum((len(runs) - 1) * deviation(runs) ** 2 for runs in (first, second)) / freedom)
    error = pooled * np.sqrt(1 / len(first) + 1 / len(second))
    return _shifted(np.mean(first, 0) - np.mean(second, 0), error, freedom)


def deviation(runs: Sequence[np.ndarray]) -> float:
    """The standard deviation of the seeds' scores."""
    return float(np.std([run[0] for run in runs], ddof=1)) if len(runs) > 1 else 0.0


def _shifted(values: np.ndarray, error: float, freedom: int) -> np.ndarray:
    if not freedom:
        return values
    shifts = error * _students_draws(freedom, len(values) - 1)
    return np.concatenate([values[:1], (values[1:] + shifts).ravel()])


@functools.cache
def _students_draws(freedom: int, count: int) -> np.ndarray:
    """`[20, count]`. The tails are heavy, so each resample gets several draws, in pairs of opposite sign."""
    draws = np.random.default_rng(0).standard_t(freedom, (10, count))
    return np.concatenate([draws, -draws])


def resampled_scores(
    references: Mapping[str, list[str]], candidates: Mapping[str, str], draws: np.ndarray, meteor: bool
) -> dict[str, np.ndarray]:
    """Times 100, for each row of `draws`. Document frequencies and self-retrieval's rivals are the whole set's."""
    counts = []
    for image, caption in candidates.items():
        found = cook_test(caption, cook_refs(references[image]), eff="closest")
        counts.append([found["testlen"], found["reflen"], *found["guess"], *found["correct"]])
    length, wanted, guessed, correct = np.split(draws @ np.array(counts), [1, 2, 6], 1)
    brevity = np.exp(np.minimum(0, 1 - wanted / np.maximum(length, 1e-9)))
    bleu = brevity * np.cumprod((correct + 1e-15) / (guessed + 1e-9), 1) ** (1 / np.arange(1, 5))
    scores = {f"bleu_{n + 1}": bleu[:, n] for n in range(4)}
    if meteor and (values := meteor_jar.of_weighted_sets(references, candidates, draws)):
        scores["meteor"] = np.array(values)
    wrapped = {image: [caption] for image, caption in candidates.items()}
    for name, scorer in (("rouge_l", Rouge()), ("cider", Cider())):
        scores[name] = draws @ scorer.compute_score(references, wrapped)[1] / draws.sum(1)
    if (found := self_retrieval(references, candidates)) is not None:
        scores["self_retrieval"] = draws @ found / draws.sum(1)
    return {name: 100 * values for name, values in scores.items()}


def resampled_coverage(captions: Sequence[Sequence[str]], vocabulary_size: int, draws: np.ndarray) -> np.ndarray:
    """Counting a resample's words would centre the interval too low, since a third of the images are missing.

    So an image weighs as many words as no other image has. That is the jackknife's spread, which errs on the wide side.
    """
    images = Counter(word for caption in captions for word in set(caption))
    own = np.array([sum(images[word] == 1 for word in set(caption)) for caption in captions])
    return 100 * (len(images) + (draws - 1) @ own) / vocabulary_size
