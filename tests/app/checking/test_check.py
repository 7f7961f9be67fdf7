"""`hierattn check`, and the confidence of `caption`."""

import json

import numpy as np
import pytest
import tiny_smolvlm
from commands import REPOSITORY, here, refusal
from hypothesis import given
from hypothesis import strategies as st

from hierattn.app.checking import grammar, judging, views
from hierattn.app.checking.doubts import distinct, doubt_about
from hierattn.app.checking.reading import Reader, Reading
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
        first.with_words({1: "orange"}).text == 'An orange "T-shirt", on St Mark\'s wall.'
        and second.text == "It is wet!"
    )
    assert looks_english("Two dogs on a beach") and not looks_english("Zwei Hunde spielen am Strand in Kiel")


def test_variants_are_the_likeliest_rivals_and_much_likelier_words():
    class StandIn:
        words = ["cat", "horse", "cow", "pig", "puppy", "doggy", "rug", "dogs", "mat", "other"]
        whole_words = dict(enumerate(words[:-1]))

        def first_token(self, word):
            return self.words.index(word if word in self.words else "other")

    choices = np.array([[-1.0, -2, -3, -4, -1, -1, -2, -8, -5, -20]] * 3)
    found = likeliest_variants(split_sentences("A dog there")[0], Reading(np.full(3, -6.0), choices, 0, 4), StandIn())
    assert found == [
        ("rival", {1: "cat"}, 5), ("rival", {1: "horse"}, 4), ("rival", {1: "cow"}, 3),
        ("suggestion", {1: "doggy"}, 5), ("suggestion", {1: "rug"}, 4),
    ]  # fmt: skip


def test_swaps_exchange_two_nouns_or_two_attributes():
    (sentence,) = split_sentences("An orange cat chasing a white dog")
    assert [sentence.with_words(changes).text for changes in grammar.swaps(sentence)] == [
        "An orange dog chasing a white cat.",
        "A white cat chasing an orange dog.",
    ]


def test_a_relation_is_replaced_whole_and_a_verb_keeps_its_form():
    (sentence,) = split_sentences("A cat on top of a car, with a hat")
    first, second = ([sentence.with_words(x).text for x in others] for others in grammar.other_relations(sentence))
    assert {"A cat under a car, with a hat.", "A cat in front of a car, with a hat."} <= set(first)
    assert "A cat on a car, with a hat." not in first and second == ["A cat on top of a car, without a hat."]
    assert "pushes" in grammar.other_verbs("pulls") and all(x.endswith("ing") for x in grammar.other_verbs("flying"))


@pytest.mark.parametrize(
    ("caption", "changes", "written", "suggestion"),
    [
        ("A cat on top of a car", {2: "under", 3: "", 4: ""}, "on top of", "under"),
        ("Cats  on McLeod's car", {0: "car", 3: "cats"}, "Cats  on McLeod's car", "Car  on McLeod's cats"),
        ("A RED CAT ON AN ORANGE MAT", {1: "orange", 5: "red"}, "RED CAT ON AN ORANGE", "ORANGE CAT ON A RED"),
    ],
)  # fmt: skip
def test_a_doubt_leaves_the_words_between_its_changes_as_written(caption, changes, written, suggestion):
    doubt = doubt_about(caption, split_sentences(caption)[0], changes)
    assert (doubt.word, caption[doubt.start : doubt.end], doubt.suggestion) == (written, written, suggestion)


@given(st.lists(st.sampled_from("A an red old dog Cat on top of next to with sits holding , . -".split()), max_size=14))
def test_the_doubts_of_any_caption_cut_it_into_its_own_parts(words):
    caption, doubts = " ".join(words), []
    for sentence in split_sentences(caption):
        changes = [*grammar.swaps(sentence), *(x for others in grammar.other_relations(sentence) for x in others)]
        doubts += [doubt_about(caption, sentence, x) for x in changes]
    verdict = Verdict(REPOSITORY, caption, 0.5, distinct(doubts), False)
    assert "".join(text for text, _ in verdict.parts()) == caption and verdict.doubts[:1] == doubts[:1]


@pytest.mark.slow
def test_sentences_that_share_their_beginnings_score_as_each_does_alone(tiny_model):
    from hierattn.app.captioning.networks import load_networks
    from hierattn.app.captioning.sources import untrained

    networks = load_networks(untrained("smolvlm-256m", None, "float32"))
    reader, shape = Reader(networks), (4, networks.graphs[0].about["units"])
    memory = reader.look(np.random.default_rng(0).standard_normal(shape, np.float32))
    sentences = split_sentences("A red dog sits. A red cat sits. A red dog sits down. Two blue cats.")
    alone = [reader.read(memory, sentence).total for sentence in sentences]
    assert len(set(alone)) == 4 and reader.likelihoods(memory, sentences) == pytest.approx(alone, abs=1e-3)


def test_confidence_falls_with_a_worse_fit_and_with_each_better_variant():
    cases = [(-25, []), (-30, []), (-30, [10]), (-30, [10, 10]), (-30, [25])]
    chances = [judging.chance_of_being_right(fit, 12, against) for fit, against in cases]
    assert all(np.diff(chances) < 0) and chances[0] > 0.9


def test_another_pictures_caption_ranks_below_any_one_wrong_word():
    right, wrong = (judging.chance_of_being_right(-20, 12, [-np.inf, 0, worst]) for worst in (0, 100))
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
