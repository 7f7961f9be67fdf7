import numpy as np
import pytest
import tensorflow as tf

from hierattn.models import Scores
from hierattn.models.flat import FlatDiscriminator
from hierattn.models.ops import caption_lengths
from hierattn.runs.run import Run
from hierattn.studies import probe


def test_correlations_ignore_differences_between_images():
    random = np.random.default_rng(0)
    quality, noise, length = random.normal(size=(3, 20000, 5))
    offset = 10 * random.normal(size=(20000, 1))
    observed = {"score": 3 * quality + 4 * noise + offset, "cider": quality - offset, "length": length + offset}
    found = probe.statistics(observed | {"margin": np.array([2, 1, 1e-7, -1])})
    assert found["matched"] == [62.5] and found["score"][1] == pytest.approx(5, abs=0.05)
    assert found["cider_correlation"] + found["length_correlation"] == pytest.approx([3 / 5, 0], abs=0.01)


def test_a_judge_of_length_and_brightness_matches_nothing(demo, monkeypatch):
    def discriminator(self, memory, words, rows):
        brightness = tf.gather(tf.reduce_mean(memory["image"], 1), rows.image)
        return Scores(tf.cast(caption_lengths(words), tf.float32) / 100 + brightness, (), {})

    monkeypatch.setattr(probe, "flat_discriminator", FlatDiscriminator)
    monkeypatch.setattr(probe, "restore", lambda *_: None)
    monkeypatch.setattr(FlatDiscriminator, "score", discriminator)
    monkeypatch.setattr(FlatDiscriminator, "encode", lambda self, regions, **_: {"image": regions["global"][:, 0]})
    found = probe.statistics(probe.observe(Run.open(demo[0])))
    assert found["matched"] == [50] and found["length_correlation"][0] > 0.99
