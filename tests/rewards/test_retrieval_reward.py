import numpy as np
import pytest
import tensorflow as tf
import tiny

from hierattn.config.phases import PHASES
from hierattn.config.schema import Text
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.models.rows import Grid
from hierattn.rewards import retrieval
from hierattn.rewards.build import build_reward

COLOURS, ANIMALS = ("red", "blue", "green"), ("dog", "cat", "bird", "fish")
REFERENCES = [[f"a {colour} {animal}", f"the {animal} is {colour}"] for colour in COLOURS for animal in ANIMALS]
VECTORS = 5 + np.array([[*np.eye(3)[colour], *np.eye(4)[animal]] for colour in range(3) for animal in range(4)])
VOCABULARY = Vocabulary.build([text for texts in REFERENCES for text in texts], Text(min_count=1))


def rewards(captions, images, vectors=VECTORS):
    """`[image, caption]`."""
    reward = build_reward(
        PHASES.settings("scst", reward="none", retrieval_weight=0.5), None, VOCABULARY, REFERENCES, vectors
    )
    tokens = tiny.tokens([VOCABULARY.encode(text) or [2] for text in captions] * len(images), 9)
    rows = Grid(len(images), len(captions))
    return 2 * rows.group(reward._score_rows(reward.encode({}, tf.constant(images)), tokens, rows)).numpy()


def test_a_caption_earns_more_the_fewer_images_it_fits():
    exact, vague, plain, wrong, repeated = rewards(["a red dog", "a dog", "a", "a blue cat", "a red red dog"], [0])[0]
    assert exact > -0.01 and exact == pytest.approx(repeated, abs=1e-6)
    np.testing.assert_allclose([vague, plain], np.log([1 / 3, 1 / 12]), atol=1e-3)
    assert wrong < plain - 5


def test_it_is_a_distribution_over_the_training_images():
    found = rewards(["a red dog", "the fish", ""], list(range(12)), np.random.default_rng(0).normal(size=[12, 300]))
    np.testing.assert_allclose(np.exp(found).sum(0), 1, atol=1e-5)


def test_images_that_are_all_alike_give_no_signal():
    np.testing.assert_allclose(rewards(["a red dog", "a cat"], [0, 5], np.ones([12, 4])), -np.log(12), atol=1e-5)


@pytest.mark.parametrize("most", [4096, 5])
def test_the_text_encoder_is_the_least_squares_solution(most, monkeypatch):
    monkeypatch.setattr(retrieval, "MAX_WORDS", most)
    random = np.random.default_rng(0)
    captions = [np.minimum(random.geometric(0.25, random.integers(1, 8)), 19) for _ in range(300)]
    targets, owners = random.normal(size=[40, 6]), random.integers(40, size=300)
    marks = np.array([[word in caption and word <= most for word in range(25)] for caption in captions])
    system = np.vstack([marks, retrieval.RIDGE**0.5 * np.eye(25)]), np.vstack([targets[owners], np.zeros([25, 6])])
    expected = np.linalg.lstsq(*system, rcond=None)[0]
    np.testing.assert_allclose(retrieval.word_vectors(captions, targets, owners, 25), expected, atol=1e-10)
