"""What `Captioner` adds to a model's own words, on the tiny SmolVLM."""

import numpy as np
import pytest

import hierattn
from hierattn.app.captioning import search, sessions, writer
from hierattn.app.captioning.blank import caption_if_blank
from hierattn.data.datasets import scenes

pytestmark = pytest.mark.slow
PICTURES = [scenes.draw(number) for number in range(3)]


@pytest.fixture
def captioner(tiny_model):
    return hierattn.Captioner.load("smolvlm")


def test_a_blank_picture_a_prefix_and_a_prepended_text(captioner, faults):
    names = ["black", "grey", "white", "spacer"]
    found = captioner.caption([faults / f"blank-pictures/{name}.png" for name in names], max_words=6)
    assert found == [f"A plain {colour} picture." for colour in ("black", "grey", "white", "white")]
    noise = np.random.default_rng(0).integers(0, 9, (900, 900, 3), np.uint8)
    assert caption_if_blank(noise + np.uint8([200, 20, 20])) == "A plain red picture."
    noise[400:410, 400:410] = 255
    assert caption_if_blank(noise) is None
    plain, marked = (captioner.describe(PICTURES[0], max_words=6, prepend=text) for text in ("", "ohwx style,"))
    assert (marked.caption, marked.confidence) == (f"ohwx style, {plain.caption}", plain.confidence)
    assert len(marked.words) == len(marked.global_attention) == len(plain.words) + 2
    assert len(captioner.caption(PICTURES[0], prefix="ohwx_style.", max_words=8).split()) >= 5


def test_the_seed_and_the_picture_decide_a_sample(captioner):
    def sample(pictures, seed=7):
        return captioner.caption(pictures, sample=True, seed=seed, max_tokens=10)

    together = sample(PICTURES)
    assert sample(PICTURES[::-1]) == together[::-1] and sample([PICTURES[1]] * 3) == [together[1]] * 3
    assert sample(PICTURES, seed=8) != together


def test_a_long_prompt_and_a_wide_beam_give_the_same_captions_in_a_bounded_cache(captioner, monkeypatch):
    sizes, step = [], sessions.ChatSession.step

    def describe(**options):
        sizes.clear()
        (found,) = captioner.stream(PICTURES[:1], prompt="Write a caption. " * 9, num=10, max_tokens=60, **options)
        return [x.caption for x in (found, *found.alternatives)], max(sizes)

    monkeypatch.setattr(sessions.ChatSession, "step", lambda self, *x: sizes.append(self.used) or step(self, *x))
    monkeypatch.setattr(sessions, "TIDY_PLACES", 10**6)
    expected, untidy = describe()
    monkeypatch.setattr(sessions, "TIDY_PLACES", 0)
    monkeypatch.setattr(sessions, "MOST_PAIRS", 2000)
    found, tidy = describe()
    assert found == expected and tidy < untidy / 2
    for module in (search, writer):
        monkeypatch.setattr(module, "MOST_HELD_TOKENS", 70)
    prompt = sizes[0]
    assert describe()[1] < prompt + 70 + 2 * sessions.CACHE_GROWTH
    samples, most = describe(sample=True)
    assert len(samples) == 10 and most <= prompt + 70
