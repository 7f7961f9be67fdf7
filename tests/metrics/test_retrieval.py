import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from hierattn.metrics import retrieval
from hierattn.metrics.scores import score

TEXT = st.lists(st.sampled_from("abcde"), min_size=1, max_size=9).map(" ".join)


@given(st.lists(st.lists(TEXT, min_size=1, max_size=3), min_size=1, max_size=5), TEXT | st.just(""))
def test_a_caption_scores_against_each_image_as_in_pycocoevalcap(references, caption):
    expected = Cider().compute_score(dict(enumerate(references)), {i: [caption] for i in range(len(references))})[1]
    np.testing.assert_allclose(retrieval.CiderIndex(references).scores(caption), expected, atol=1e-9)


def test_ties_are_shared_and_a_large_split_has_no_score(monkeypatch):
    references = {"a": ["red dog"], "b": ["red dog"], "c": ["blue cat"], "d": ["green bus"], "e": ["old man"]}
    candidates = {"a": "red dog", "b": "blue cat", "c": "a blue cat", "d": "nothing known", "e": ""}
    np.testing.assert_allclose(retrieval.self_retrieval(references, candidates), [0.5, 0, 1, 0.2, 0.2])
    assert round(score(references, candidates, meteor=False)["self_retrieval"], 9) == 38
    monkeypatch.setattr(retrieval, "MAX_IMAGES", 4)
    assert score(references, candidates, meteor=False)["self_retrieval"] is None
