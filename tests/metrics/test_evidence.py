"""The scores that see errors, against counts made by hand."""

import json

import numpy as np
import pytest
from commands import here, refusal

from hierattn.data.datasets import scenes
from hierattn.data.encoders.matcher import Matcher
from hierattn.metrics import siglip
from hierattn.metrics.chair import SYNONYMS, named_objects
from hierattn.metrics.evidence import Evidence, Labels
from hierattn.metrics.unsupported import unsupported_words

CLASSES = [*SYNONYMS, "apple", "orange", "elephant", "knife", "pizza"]
REFERENCES = {"1": ["A man with his puppy."], "2": ["A slice of pizza.", "Lunch on a table."], "3": ["A street."]}
CAPTIONS = {"1": "A woman, two dogs and a cat.", "2": "A pizza on a desk.", "3": "A red bus."}


@pytest.mark.parametrize(
    ("caption", "objects"),
    [
        ("Two women eat hot dogs beside a dog.", ["person", "hot dog", "dog"]),
        ("A baby elephant and a baby.", ["elephant", "person"]),
        ("An orange teddy bear among oranges and knives", ["orange", "teddy bear", "orange", "knife"]),
        ("An apple and an orange", ["apple", "orange"]),
        ("A baby animal, adult cubs and a baby pizza", ["person", "pizza"]),
        ("Children by the train tracks watch a passenger jet.", ["person", "airplane"]),
        ("A cattle truck's cellphone", ["cow", "truck", "cell phone"]),
        ("", []),
    ],
)
def test_the_objects_that_a_caption_names(caption, objects):
    assert named_objects(caption, CLASSES) == objects


def test_chair_counts_labels_and_references_as_present():
    evidence = Evidence(Labels(CLASSES, {"1": ["car"], "2": []}))  # The third image's objects are unknown.
    assert evidence.scores(REFERENCES, CAPTIONS) == pytest.approx({"unsupported": 100, "chair_s": 50, "chair_i": 20})
    twice_the_first = evidence.resampled(REFERENCES, CAPTIONS, np.array([[2, 1, 0]]))
    assert twice_the_first["chair_s"] == pytest.approx([200 / 3]) and twice_the_first["chair_i"] == pytest.approx([25])


def test_a_synonym_or_a_plural_supports_a_word():
    assert unsupported_words(CAPTIONS["1"], REFERENCES["1"]) == ["woman", "two", "cat"]
    assert not unsupported_words("A grey puppy runs on the beach", ["gray dogs"])


def test_recall_shares_ties_and_spans_blocks(monkeypatch):
    monkeypatch.setattr(siglip, "BLOCK", 3)
    images = np.eye(4)[[0, 1, 1, 2]]
    assert siglip.finds_own_image(np.eye(4)[[1, 1, 1, 2]], images).tolist() == [0, 0.5, 0.5, 1]


def test_score_takes_labels_and_photographs(tiny_model, tmp_path, capsys):
    for name, content in {"r": REFERENCES, "c": CAPTIONS, "l": {"1": ["dog"], "2": ["Cat", "pizza"]}}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    paths = [tmp_path / f"COCO_val2014_00{number}.png" for number in (1, 2, 3)]
    for number, path in enumerate(paths):
        scenes.draw(number).save(path)
    command = ["score", "--references", tmp_path / "r.json", "--candidates", tmp_path / "c.json", "--no-meteor"]
    assert here(*command, "--labels", tmp_path / "l.json", "--images", tmp_path, "--json") == 0
    scores, matcher = json.loads(capsys.readouterr().out), Matcher()
    cosines = matcher.text_vectors(list(CAPTIONS.values())) @ matcher.image_vectors(paths).T
    assert scores["chair_i"] == pytest.approx(100 / 3)
    assert scores["siglip_match"] == pytest.approx(100 * cosines.diagonal().mean(), abs=1e-3)
    assert scores["siglip_recall"] == pytest.approx(100 * np.mean(cosines.argmax(1) == range(3)))
    paths[2].unlink()
    assert "the image id 3 must name one photograph" in refusal(capsys, *command, "--images", tmp_path)
    (tmp_path / "l.json").write_text('{"9": ["dog"]}')
    assert "labels none of the images" in refusal(capsys, *command, "--labels", tmp_path / "l.json")
