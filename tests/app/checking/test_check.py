"""`hierattn check`, and the confidence of `caption`."""

import json

import numpy as np
import pytest
import tiny_smolvlm
from commands import REPOSITORY, here, refusal
from hypothesis import given
from hypothesis import strategies as st

from hierattn.app.checking import judging, views
from hierattn.app.checking.reading import Reading
from hierattn.app.checking.sentences import MAX_SENTENCE_WORDS, MAX_WORDS, looks_english, split_sentences
from hierattn.app.checking.variants import likeliest_variants
from hierattn.app.checking.verdict import Doubt, Verdict
from hierattn.data.datasets import scenes
from hierattn.metrics.confidence import USUAL_HALFWAY, calibrate, confidence, fit_halfway, surprisal


@given(
    st.text(max_size=300)
    | st.lists(st.sampled_from(["a", "Dog's", "x" * 70, ". ", ", ", "-", " ", "\n"]), max_size=400).map("".join)
)
def test_every_word_points_back_into_its_caption(caption):
    sentences = split_sentences(caption)
    assert sum(len(x.words) for x in sentences) <= MAX_WORDS
    for sentence in sentences:
        assert 0 < len(sentence.words) <= MAX_SENTENCE_WORDS and set(sentence.ending) & set(".!?")
        assert [caption[a:b].lower() for a, b in sentence.spans] == [word.lower() for word in sentence.words]


def test_a_variant_is_a_well_formed_sentence():
    first, second = split_sentences('a  red "T-shirt" , on St Mark\'s wall . It is wet!')
    assert (
        first.with_word(1, "orange").text == 'An orange "T-shirt", on St Mark\'s wall.' and second.text == "It is wet!"
    )
    assert looks_english("Two dogs on a beach") and not looks_english("Zwei Hunde spielen am Strand in Kiel")


def test_variants_are_the_likeliest_rivals_and_much_likelier_words():
    class Reader:
        words = ["cat", "horse", "cow", "pig", "puppy", "doggy", "rug", "dogs", "mat", "other"]
        whole_words = dict(enumerate(words[:-1]))

        def first_token(self, word):
            return self.words.index(word if word in self.words else "other")

    choices = np.array([[-1.0, -2, -3, -4, -1, -1, -2, -8, -5, -20]] * 3)
    found = likeliest_variants(split_sentences("A dog there")[0], Reading(np.full(3, -6.0), choices, 0.0), Reader())
    assert [(x.word, x.lead, x.contradicts) for x in found] == [
        ("cat", 5, True), ("horse", 4, True), ("cow", 3, True), ("doggy", 5, False), ("rug", 4, False),
    ]  # fmt: skip


def test_another_pictures_caption_ranks_below_any_one_wrong_word():
    right, wrong = (judging.chance_of_right_words([-np.inf, 0, worst]) for worst in (0, 100))
    assert right > 0.9 > 0.1 > wrong > judging.chance_of_belonging(-15) > 0


def test_the_views_mark_the_word_and_keep_text_as_text(tmp_path):
    verdict = Verdict(tmp_path / "<b>.png", "A <i>red</i> dog", 0.25, [Doubt("dog", 13, 16, "cat")], False)
    assert views.as_line(verdict).endswith("A <i>red</i> [dog -> cat?]")
    page = views.page([verdict], ["<u>"])
    assert "<mark>dog</mark>" in page and not any(tag in page for tag in ("<b>", "<i>", "<u>"))


@pytest.mark.slow
def test_the_command_lists_drafts_and_a_persons_captions_worst_first(tiny_model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "photos").mkdir()
    texts = ["A red circle.", "two blue dogs, and a cat. The end", "東京 ...", "?", "unreadable"]
    for number, text in enumerate(texts):
        scenes.draw(number).save(folder / f"{number}.png")
        (folder / f"{number}.txt").write_text(text, encoding="utf-8")
    (folder / "4.png").write_text("no picture")
    assert here("check", "photos", "--json", "--html", "check.html") == 0
    output, errors = capsys.readouterr()
    found = json.loads(output)
    assert {x["image"]: x["caption"] for x in found} == {f"photos/{n}.png": texts[n] for n in range(4)}
    assert [x["confidence"] for x in found] == sorted(x["confidence"] for x in found) and "Skipped" in errors
    assert all(x["caption"][d["start"] : d["end"]] == d["word"] for x in found for d in x["doubts"])
    assert (tmp_path / "check.html").read_text(encoding="utf-8").count("<figure>") == 4
    assert "not overwritten" in refusal(capsys, "check", "photos", "--html", folder / "0.txt")


@pytest.mark.real_weights
def test_the_real_models_find_a_wrong_word_and_a_swapped_caption(tmp_path):
    from hierattn.app.checking.checker import Checker

    list(tiny_smolvlm.pictures())[0].save(path := tmp_path / "house.png")
    texts = [
        "A drawing of a house with a red roof.",
        "A drawing of a house with a purple roof.",
        "A man rides a horse.",
    ]
    ((right, wrong, swapped),) = Checker().check({path: texts})
    assert right.confidence > 0.7 > wrong.confidence > swapped.confidence and swapped.is_foreign and not right.doubts
    assert [(doubt.word, doubt.suggestion) for doubt in wrong.doubts] == [("purple", "red")]


def test_confidence_falls_as_a_caption_loops():
    chances = [confidence(surprisal([3, 4, 5] * n, [-0.001] * (3 * n)), 14.5) for n in (2, 4, 8, 16)]
    assert chances == sorted(chances, reverse=True) and chances[0] > 0.99 and chances[-1] < 0.05
    assert surprisal([3, 4, 5], [-9, -1, -2], given=1) == 3


def test_the_usual_calibration_and_the_manuals_figure_follow_from_the_stored_labels():
    docs = REPOSITORY / "docs"
    stored = json.loads((docs / "research/scores/confidence.json").read_text())
    _, _, surprisals, errors = zip(*stored["val"], strict=True)
    assert fit_halfway(surprisals, errors.count(False)) == pytest.approx(USUAL_HALFWAY, abs=0.5)
    errors = [row[3] for row in sorted(stored["test"], key=lambda row: -row[2])]
    assert f"{sum(errors[:50])} of the {sum(errors)} wrong" in (docs / "photographs/checking.md").read_text()


def test_a_run_is_calibrated_only_where_its_references_can_show_errors():
    captions = {str(n): "a red dog" if n % 5 else "a blue dog" for n in range(100)}
    surprisals, references = dict.fromkeys(captions, 10.0), dict.fromkeys(captions, ["a red puppy"] * 3)
    assert confidence(10.0, calibrate(captions, surprisals, references)) == pytest.approx(0.8, abs=0.005)
    assert calibrate(captions, surprisals, dict.fromkeys(captions, ["a red puppy"])) is None
    assert calibrate(dict.fromkeys(captions, "ein roter Hund"), surprisals, references) is None


@pytest.mark.parametrize(
    ("caption", "sentences"),
    [
        ("A 3.5 inch disk", ["A 3.5 inch disk."]),
        ('A sign says "50% off!" It is $1,000 (at 10:30).', ['A sign says "50% off!"', "It is $1,000 (at 10:30)."]),
        ("a black/white cat , and a T-shirt & tie .", ["A black/white cat, and a T-shirt & tie."]),
        ("...", []),
    ],
)  # fmt: skip
def test_a_caption_is_scored_as_it_was_written(caption, sentences):
    assert [sentence.text for sentence in split_sentences(caption)] == sentences
