"""Copying from similar photographs, and the estimate of a run's score."""

from pathlib import Path

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider

from hierattn.app.pretrained.neighbours import Mixing, Neighbours, share_of_copying
from hierattn.metrics.estimate import estimate, mean_with_interval

KINDS = ["a slab of grey basalt", "pink granite with large grains", "white marble that has veins", "thin black slate"]


def catalogue(count, seed):
    """Unit vectors around a centre for each kind, with a large part that all of them share."""
    kinds, centres = np.arange(count) % len(KINDS), np.random.default_rng(0).normal(size=(len(KINDS), 24))
    vectors = 5 + centres[kinds] + np.random.default_rng(seed).normal(0, 0.6, (count, 24))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), [KINDS[kind] for kind in kinds]


def test_the_neighbours_outvote_a_wrong_caption_and_survive_saving(tmp_path):
    vectors, captions = catalogue(40, 1)
    captions[0] = "somebody typed this by mistake"
    neighbours = Neighbours(vectors, [[text] for text in captions], Mixing())
    neighbours.mixing = neighbours.tuned()
    neighbours.save(tmp_path / "neighbours.safetensors")
    loaded, (new, expected) = Neighbours.load(tmp_path / "neighbours.safetensors"), catalogue(20, 2)
    assert [loaded.best_captions(vector)[0] for vector in new] == expected and loaded.mixing == neighbours.mixing
    assert Neighbours(vectors, [[x] for x in captions], Mixing(100, 1)).best_captions(vectors[0])[0] == KINDS[0]


def test_a_file_of_format_version_1_opens():
    neighbours = Neighbours.load(Path(__file__).with_name("neighbours_v1.safetensors"))
    vectors, expected = catalogue(4, 2)
    assert [neighbours.best_captions(vector)[0] for vector in vectors] == expected
    assert neighbours.mixing == Mixing(3.0, 2.0, 0.9)


@pytest.mark.parametrize(("copying", "model", "winner"), [(300, 160, 0), (50, 80, 1), (10, 0, 0), (0, 10, 1)])
def test_whichever_did_better_on_validation_has_the_say(copying, model, winner):
    vectors, captions = catalogue(40, 1)
    neighbours = Neighbours(vectors, [[text] for text in captions], Mixing(share=share_of_copying(copying, model)))
    assert neighbours.merits(vectors[0], [KINDS[0], "a dog runs on grass"], [-30.0, -2.0]).argmax() == winner


def test_the_estimate_weighs_words_by_all_the_captioned_images():
    references = {str(n): [text, f"{text} number {n % 7}"] for n, text in enumerate(catalogue(60, 0)[1])}
    captions = {image: KINDS[int(image) % 3] for image in references}
    each = Cider().compute_score(references, {image: [text] for image, text in captions.items()})[1]
    found = estimate(dict(list(captions.items())[:25]), references, "cider")
    assert found["score"] == pytest.approx(100 * each[:25].mean()) and found["images"] == 25
    assert found["interval"][0] < found["score"] < found["interval"][1]
    assert "interval" not in estimate(dict(list(captions.items())[:19]), references, "cider")


def test_the_interval_holds_the_mean_of_skewed_scores_about_as_often_as_it_claims():
    samples = np.random.default_rng(0).gamma(1.0, 80, (2000, 30))
    assert np.mean([low < 80 < high for _, low, high in map(mean_with_interval, samples)]) > 0.92
    assert mean_with_interval(np.tile([9.0, 11.0], 10))[2] == pytest.approx(10 + 2.093 / 19**0.5, abs=2e-3)
