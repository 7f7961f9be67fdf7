import numpy as np
import pytest

from hierattn.metrics import bootstrap
from hierattn.metrics.scores import score


def test_resampled_scores_equal_those_of_the_resampled_set():
    random = np.random.default_rng(0)

    def sentence():
        return " ".join(random.choice("a dog cat runs sits on the grass beach".split(), random.integers(3, 9)))

    references = {str(image): [sentence() for _ in range(3)] for image in range(30)}
    candidates = {image: sentence() if int(image) % 4 else texts[0] for image, texts in references.items()}
    draws = bootstrap.resampling(30)[:2]
    ours = bootstrap.resampled_scores(references, candidates, draws, meteor=True)
    for row, counts in enumerate(draws):
        copies = {
            f"{image}/{n}": image for image, count in zip(references, counts, strict=True) for n in range(int(count))
        }
        expected = score(
            *({copy: texts[image] for copy, image in copies.items()} for texts in (references, candidates))
        )
        # CIDEr would find new document frequencies, and an image's copies would be its rivals.
        for name in ours.keys() - ({"cider", "self_retrieval"} if row else set()):
            assert ours[name][row] == pytest.approx(expected[name], abs=1e-6), name


def test_the_interval_of_a_mean_has_the_textbook_width():
    values = np.random.default_rng(1).normal(size=400)
    mean, low, high = bootstrap.interval(bootstrap.resampling(400) @ values / 400)
    assert mean == pytest.approx(values.mean()) and high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_vocabulary_intervals_cover_the_expected_coverage():
    random, words, images, length = np.random.default_rng(2), 2000, 200, 8
    chances = np.arange(1, words + 1) ** -1.5
    chances /= chances.sum()
    expected = 100 * np.mean(1 - (1 - chances) ** (images * length))
    draws, sets = bootstrap.resampling(images), random.choice(words, (100, images, length), p=chances)
    value, low, high = np.array([bootstrap.interval(bootstrap.resampled_coverage(x, words, draws)) for x in sets]).T
    assert value == pytest.approx([100 * len(np.unique(x)) / words for x in sets])
    assert np.mean((low < expected) & (expected < high)) >= 0.95
    assert np.mean(high - low) < 1.5 * 2 * 1.96 * value.std()


def simulated_seeds(random, count, seed_deviation, images):
    """Resampled scores whose true mean is 0, with an effect of the image, of the seed, and of the two together."""
    scores = images + random.normal(0, seed_deviation, (count, 1)) + random.normal(0, 20, (count, len(images)))
    return list(scores @ DRAWS.T / len(images))


DRAWS = bootstrap.resampling(100)


@pytest.mark.parametrize("seed_deviation", [0, 3, 30])
@pytest.mark.parametrize(("seeds", "other_seeds"), [(3, None), (3, 3), (4, 4), (3, 2)])
def test_intervals_over_a_few_seeds_cover_the_truth(seed_deviation, seeds, other_seeds):
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        images = random.normal(0, 40, 100)
        runs = simulated_seeds(random, seeds, seed_deviation, images)
        if other_seeds:
            values = bootstrap.difference(runs, simulated_seeds(random, other_seeds, seed_deviation, images))
        else:
            values = bootstrap.over_seeds(runs)
        _, low, high = bootstrap.interval(values)
        covered.append(low < 0 < high)
    print(f"Coverage: {np.mean(covered):.1%}")
    assert np.mean(covered) >= 0.92


def test_without_variation_over_images_the_interval_is_students():
    mean, low, high = bootstrap.interval(bootstrap.over_seeds([np.full(1001, x) for x in (72.0, 85.0, 25.0)]))
    margin = 4.303 * np.std([72, 85, 25], ddof=1) / np.sqrt(3)
    assert (mean, mean - low, high - mean) == pytest.approx((182 / 3, margin, margin), rel=0.04)


def test_a_seeds_luck_on_single_images_is_counted_once():
    """Where that luck is all that varies, the interval is about as wide as Student's, and not wider."""
    random, widths, students = np.random.default_rng(0), [], []
    for _ in range(200):
        runs = simulated_seeds(random, 4, 0, np.zeros(100))
        _, low, high = bootstrap.interval(bootstrap.over_seeds(runs))
        widths.append(high - low)
        students.append(2 * 3.182 * bootstrap.deviation(runs) / 2)
    assert np.mean(students) < np.mean(widths) < 1.1 * np.mean(students)
