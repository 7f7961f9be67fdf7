"""The searches in NumPy: against the decoders inside a graph, and on a scripted model that writes sentences."""

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from hierattn.app.captioning.graphs import trace_recurrent
from hierattn.app.captioning.search import BeamSearch, SampledSearch, log_softmax, run_searches, sampling_probabilities
from hierattn.app.captioning.sentences import has_just_looped, sentences_of
from hierattn.app.captioning.sessions import EnsembleSession, RecurrentSession
from hierattn.app.captioning.wording import Rules, Wording
from hierattn.app.pretrained.subwords import SubwordVocabulary
from hierattn.config.schema import Decoding, Text
from hierattn.data.text.tokens import END, NULL, START
from hierattn.data.text.vocabulary import RESERVED, Vocabulary
from hierattn.decoding import sampling
from hierattn.decoding.choices import Sampling
from hierattn.decoding.describe import describe

WORDS = Rules(Wording(), Vocabulary([*RESERVED[:3], *"abcdef"], Text()))
REGIONS = tiny.regions(tiny.images(4))


@pytest.fixture(scope="module")
def models():
    flats = [tiny.captioner(tiny.settings(), seed=seed, fused=False) for seed in (0, 1)]
    return [(flat, trace_recurrent(flat.model)) for flat in flats]


def session_of(graphs):
    return RecurrentSession(*graphs, [x.numpy() for x in REGIONS.values()])


@pytest.mark.parametrize(("beam", "penalty", "count"), [(1, 1, 1), (3, 1, 1), (4, 0, 2)])
def test_it_finds_the_captions_of_the_graphs_decoder(models, beam, penalty, count):
    (flat, graphs), settings = models[0], Decoding(beam, penalty, 7)
    expected = describe(flat, REGIONS, settings, count=count, scored=True)
    searches = [[BeamSearch(WORDS, settings, count, ())] for _ in range(4)]
    run_searches(session_of(graphs), searches, [NULL, START])
    for image, (search,) in enumerate(searches):
        assert search.results()
        for row, hypothesis in enumerate(search.results(), image * count):
            length = np.count_nonzero(expected["tokens"][row])
            for name, ours in hypothesis.arrays().items():
                np.testing.assert_allclose(ours, expected[name][row, :length], atol=1e-4, err_msg=name)


def test_a_prefix_is_followed_by_the_models_likeliest_word(models):
    flat, graphs = models[0]
    searches = [[BeamSearch(WORDS, Decoding(1, 1, 7), 1, (5, 4))] for _ in range(4)]
    run_searches(session_of(graphs), searches, [NULL, START])
    inputs = {f"{name}_features": x for name, x in REGIONS.items()} | {"tokens": np.tile([5, 4, END], (4, 1))}
    likeliest = END + flat.model(inputs).numpy()[:, 2, END:].argmax(1)
    for word, (search,) in zip(likeliest, searches, strict=True):
        assert search.results()[0].arrays()["tokens"][:3].tolist() == [5, 4, word]


def test_an_ensemble_has_the_mean_of_its_members_probabilities(models):
    first = np.zeros((4, 1), int), np.full((4, 1), START, np.int32)
    each = [np.exp(log_softmax(session_of(graphs).step(*first)[0])) for _, graphs in models]
    together = EnsembleSession([session_of(graphs) for _, graphs in models]).step(*first)[0]
    np.testing.assert_allclose(np.exp(together), (each[0] + each[1]) / 2, atol=1e-6)
    assert np.abs(each[0] - each[1]).max() > 0.05


@pytest.mark.parametrize(("top_k", "top_p"), [(None, None), (3, None), (None, 0.7), (5, 0.6)])
def test_sampling_keeps_the_words_that_the_graph_keeps(top_k, top_p):
    logits = np.random.default_rng(0).standard_normal((1, 9), np.float32)
    expected = np.exp(log_softmax(np.array(sampling.truncate(logits / 0.8, top_k, top_p))))
    np.testing.assert_allclose(sampling_probabilities(logits[0], Sampling(0.8, top_k, top_p)), expected[0], atol=1e-6)


class Pieces:
    """A tokenizer with a token for each piece of one text."""

    def __init__(self, text):
        self.script = [piece.replace("_", " ").encode() for piece in text.split()]
        self.pieces = [b"", b"", b"", *dict.fromkeys([b".", *self.script])]

    def encode(self, text):
        return [self.pieces.index(text.encode())]


class Reciting:
    """A model that all but insists on one text. After a word that is marked in `could_end`, a full stop is likely."""

    def __init__(self, tokenizer, could_end):
        self.tokenizer, self.could_end, self.place = tokenizer, could_end, 0

    def step(self, parents, words):
        pieces, script = self.tokenizer.pieces, self.tokenizer.script
        logits = np.full((*words.shape, len(pieces)), -20.0, np.float32)
        logits[..., pieces.index(b".")] = -1 if self.place in self.could_end else -9
        logits[..., pieces.index(script[self.place]) if self.place < len(script) else END] = 0
        self.place += 1
        return logits, {}

    def keep(self, images):
        pass


def recite(text, wording, max_steps=60, could_end=(), sampled=False, given=0):
    tokenizer = Pieces(text)
    prefix = [tokenizer.pieces.index(piece) for piece in tokenizer.script[:given]]
    rules = Rules(wording, vocabulary := SubwordVocabulary(lambda: tokenizer, Text("unicode")), prefix)
    search = BeamSearch(rules, Decoding(max_steps=max_steps), given=prefix)
    if sampled:
        search = SampledSearch(rules, max_steps, Sampling(3.0), 1, [max_steps], ())
    run_searches(Reciting(tokenizer, could_end), [[search]], [NULL, START])
    return vocabulary.decode(tokens := search.results()[0].tokens), tokens[-1] == END


STORY = "_A _dog _on _a _sofa _with _a _ball . _It _is _asleep . _The _room _is _dark ."


@pytest.mark.parametrize(
    ("text", "wording", "options", "expected"),
    [
        (STORY, Wording(sentences=1), {}, "A dog on a sofa with a ball."),
        (STORY, Wording(sentences=2), {}, "A dog on a sofa with a ball. It is asleep."),
        (STORY, Wording(max_words=13), {}, "A dog on a sofa with a ball. It is asleep."),
        (STORY, Wording(max_words=7), {"could_end": [5]}, "A dog on a sofa."),
        (STORY, Wording(max_words=4), {"could_end": [4]}, "A dog."),
        (STORY, Wording(), {"max_steps": 12}, "A dog on a sofa with a ball."),
        ("_St . _Paul _is _1 . 5 _km _off . _It", Wording(sentences=1), {}, "St. Paul is 1.5 km off."),
        ("_It _is _red . _The _sky . _The _sky . _The _sky .", Wording(), {}, "It is red. The sky."),
        ("_ohwx . _A _dog _on _grass . _It", Wording(sentences=1), {"given": 2}, "ohwx. A dog on grass."),
        ("_ohwx . _A _dog _on _grass . _It", Wording(sentences=1), {"given": 1}, "ohwx. A dog on grass."),
        ("_oh wx wx _A _dog _on _grass .", Wording(sentences=1), {"given": 2}, "ohwx. A dog on grass."),
        ("_A _dog _on _a _sofa . _It _is _red .", Wording(sentences=1), {"given": 4}, "A dog on a sofa."),
        ("_A _dog" + " _and _a" * 20, Wording(), {"could_end": [2]}, "A dog."),
    ],
)
def test_a_caption_ends_with_a_sentence(text, wording, options, expected):
    assert recite(text, wording, **options) == (expected, True)


def test_a_first_sentence_that_runs_out_of_steps_is_left_unfinished():
    assert recite(STORY, Wording(), max_steps=3) == ("A dog on", False)


@given(st.integers(1, 20), st.integers(30, 90))
def test_no_sample_is_over_its_limit_or_loops(max_words, max_steps):
    text, _ = recite(STORY, Wording(max_words=max_words), max_steps, sampled=True)
    assert 1 <= len(text.split()) <= max_words and not has_just_looped(text)


def test_sentences_in_other_scripts_and_in_lists():
    assert sentences_of("犬がいる。猫もいる。そして") == ["犬がいる。", "猫もいる。"]
    assert sentences_of('It has: 1. a dog. It says "Go!" Then') == ["It has: 1. a dog.", 'It says "Go!"']
