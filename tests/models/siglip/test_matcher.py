"""Both towers against transformers' outputs, which write_reference.py has stored."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file

from hierattn.data.datasets import scenes
from hierattn.data.encoders.matcher import Matcher
from hierattn.models.siglip.text import CHUNK, TextTower
from hierattn.system.errors import UserError

REFERENCE = load_file(Path(__file__).with_name("reference.safetensors"))
WRITER = runpy.run_path(str(Path(__file__).with_name("write_reference.py")))


@pytest.mark.parametrize("size", ["tiny", pytest.param("real", marks=pytest.mark.real_weights)])
def test_it_gives_the_vectors_and_logits_of_transformers(size, request):
    if size == "tiny":
        request.getfixturevalue("tiny_model")
    matcher = Matcher("float32")
    tower = matcher.picture_extractor.runners["match"].encoder
    image = tower.call(tf.constant(WRITER["pixels"](tower.size)[None]))["features"][0].numpy()
    texts = matcher.text_tower.each_distinct_once(tf.constant(REFERENCE[f"{size}/ids"])).numpy()
    np.testing.assert_allclose(image, REFERENCE[f"{size}/image"], atol=1e-5)
    np.testing.assert_allclose(texts, REFERENCE[f"{size}/text"], atol=1e-5)
    np.testing.assert_allclose(matcher.logits(image @ texts.T), REFERENCE[f"{size}/logits"], atol=1e-4)
    if size == "real":
        np.testing.assert_array_equal(matcher.tokenizer(WRITER["TEXTS"]), REFERENCE["real/ids"])


@pytest.mark.parametrize(
    "size", [pytest.param("tiny", marks=pytest.mark.slow), pytest.param("real", marks=pytest.mark.real_weights)]
)
def test_matching_in_int8_is_close_to_the_exact_logits(size, engine, request, monkeypatch):
    if size == "tiny":
        request.getfixturevalue("tiny_model")
    monkeypatch.delenv("HIERATTN_PRECISION")
    monkeypatch.setattr("hierattn.data.encoders.matcher.int8_is_quicker", lambda: True)
    image, texts = REFERENCE[f"{size}/image"][0], ["a red circle", "two dogs on a beach", "a red circle", "a house"]
    exact, quick = (Matcher(precision).match(image, texts) for precision in ("float32", "int8"))
    assert quick == pytest.approx(exact, abs=0.5) and quick[0] == quick[2]
    assert size == "tiny" or list(quick) != list(exact)  # The tiny tower's matrices are too small to be rounded.


def test_each_distinct_text_is_read_once(tiny_model, monkeypatch):
    matcher, read, call = Matcher(), [], TextTower.call
    monkeypatch.setattr(TextTower, "call", lambda self, tokens: read.append(len(tokens)) or call(self, tokens))
    texts = [f"a {'red ' * n}circle" for n in range(CHUNK + 1)]
    ids = tf.constant(matcher.tokenizer([*texts, "A circle!", *texts]))
    vectors = matcher.text_tower.each_distinct_once(ids).numpy()
    assert read == [CHUNK, 1]
    np.testing.assert_allclose(vectors, call(matcher.text_tower, ids), atol=1e-6)


def test_pictures_and_texts_are_extracted_once(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "cache"))
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    for number, path in enumerate(paths):
        scenes.draw(number).save(path)
    first = Matcher()
    images, texts = first.image_vectors(paths), first.cached_text_vectors(["a dog", "a cat", "a dog"])
    again = Matcher()
    np.testing.assert_array_equal(again.image_vectors(paths), images)
    np.testing.assert_array_equal(again.cached_text_vectors(["a cat", "a dog"]), texts[1:])
    assert not {"picture_extractor", "text_tower"} & set(vars(again))
    entries = set((tmp_path / "cache/features").rglob("*.*"))
    paths[0] = paths[0].rename(tmp_path / "moved.png")
    np.testing.assert_array_equal(again.image_vectors(paths), images)
    assert entries and set((tmp_path / "cache/features").rglob("*.*")) == entries
    paths[1].write_text("no picture")
    with pytest.raises(UserError, match="1.png: not an image"):
        again.image_vectors(paths)
