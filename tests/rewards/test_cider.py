import numpy as np
import pytest
import tensorflow as tf
import tiny
from pycocoevalcap.cider.cider import Cider

from hierattn.config.schema import Text
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.models.rows import Grid
from hierattn.rewards.cider import CiderReward


def rewards(references, candidates, count_end, min_count=1):
    vocabulary = Vocabulary.build(
        [text for texts in references for text in texts], Text(min_count=min_count, max_words=60)
    )
    reward = CiderReward(references, vocabulary, count_end)
    tokens = [vocabulary.encode(text) or [2] for text in candidates]
    scores = reward._score_rows(
        reward.encode({}, tf.range(len(references))), tiny.tokens(tokens, 30), Grid(len(references), 1)
    )
    return scores.numpy(), [vocabulary.decode(ids) for ids in tokens]


@pytest.mark.parametrize("count_end", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_equals_pycocoevalcap(seed, count_end):
    random = np.random.default_rng(seed)

    def sentence(shortest):
        return " ".join(f"w{min(random.zipf(1.5), 60)}" for _ in range(random.integers(shortest, 15)))

    references = [[sentence(1) for _ in range(random.integers(1, 7))] for _ in range(40)]
    ours, candidates = rewards(references, [sentence(0) for _ in references], count_end, min_count=3)
    end = " END" * count_end
    theirs = Cider().compute_score(
        {i: [text + end for text in texts] for i, texts in enumerate(references)},
        {i: [c + end] for i, c in enumerate(candidates)},
    )[1]
    assert theirs.max() > 0.5
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_counting_end_punishes_a_caption_that_stops_mid_phrase():
    references = [["dog runs on a beach", "brown dog runs on a path", "the dog runs"], ["cat sits"], ["man walks"]]

    def gain_from_stopping_short(count_end):
        short, whole = (
            rewards(references, [text, "cat", "man"], count_end)[0][0] for text in ("dog runs on a", "the dog runs")
        )
        return short - whole

    assert gain_from_stopping_short(True) < gain_from_stopping_short(False) - 0.5
