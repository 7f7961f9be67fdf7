"""Against transformers' stored outputs. `-m real_weights` runs the published model too, which downloads 0.5 GB."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tiny_smolvlm
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from tiny import scrambled

import hierattn
from hierattn.app.captioning.networks import ChatNetworks, Subject, networks_of_model
from hierattn.app.captioning.sources import open_source
from hierattn.app.engine.cache import cached_network
from hierattn.app.pretrained import finding as pretrained
from hierattn.app.pretrained.smolvlm.family import SmolVLM
from hierattn.app.pretrained.smolvlm.tiles import cut_into_tiles
from hierattn.config.models import MODELS
from hierattn.data.text.cleaning import clean_caption
from hierattn.data.text.tokens import START
from hierattn.models.weights import arrays
from hierattn.runs.export import _spell

REFERENCE = load_file(Path(__file__).with_name("reference.safetensors"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "preset"),
    [
        ("tiny", "smolvlm"),
        pytest.param("real", "smolvlm-256m", marks=pytest.mark.real_weights),
        pytest.param("real_500m", "smolvlm-500m", marks=pytest.mark.real_weights),
    ],
)
def test_features_logits_and_greedy_tokens(size, preset, request):
    if size == "tiny":
        request.getfixturevalue("tiny_model")
    captioner = hierattn.Captioner.load(preset, prompt=SmolVLM.default_prompt)  # Any word may then come first.
    model, order, stride = captioner.model, pretrained.find(preset).tokenizer().order, 1 if size == "tiny" else 13
    vision = captioner._extractor.runners["global"].encoder
    for number, picture in enumerate(tiny_smolvlm.pictures()):
        theirs = {name.split("/")[2]: x for name, x in REFERENCE.items() if name.startswith(f"{size}/{number}/")}
        picture = np.asarray(picture)[:: 512 // vision.size, :: 512 // vision.size]
        pixels = vision.preprocess(tf.constant(picture))
        np.testing.assert_allclose(pixels[::37, ::37], theirs["pixels"], atol=1e-6)
        features = vision(pixels[None])["features"]
        assert_close(features[0, :, ::stride], theirs["features"])
        prompt, tokens = order[theirs["prompt"]].tolist(), order[theirs["tokens"]]
        assert prompt == [
            *model.before_image,
            *[prompt[len(model.before_image)]] * features.shape[1],
            *model.after_image,
        ]
        logits = model({"global_features": features, "tokens": tokens[None]})[0].numpy()
        assert_close(logits[:, order][:, 3 :: stride**2], theirs["logits"])
        assert greedy(captioner, Subject({"global": features[0].numpy()}), len(tokens)) == tokens.tolist()


def greedy(captioner, subject, steps):
    """With no rules on the wording, as transformers decodes."""
    networks, rows, tokens = captioner._writer.members[0], np.zeros((1, 1), np.int32), [START]
    session = networks.start([subject])
    for _ in range(steps):
        logits = session.step(rows, rows + tokens[-1])[0][0, 0]
        logits[networks.banned] = -np.inf
        tokens.append(int(logits.argmax()))
    return tokens[1:]


@pytest.mark.parametrize("size", ["tiny", pytest.param("published", marks=pytest.mark.real_weights)])
def test_tiles_and_their_prompt_are_the_processors(size, tmp_path):
    name = str(tiny_smolvlm.write(tmp_path, tiles=True)) if size == "tiny" else "smolvlm-256m"
    base = pretrained.find(name)
    captioner = hierattn.Captioner.load(name) if size == "tiny" else None
    order, image = base.tokenizer().order, base.tokenizer().markup["<image>"]
    for number, picture in enumerate(tiny_smolvlm.oblong_pictures()):
        theirs = {name.split("/")[2]: x for name, x in REFERENCE.items() if name.startswith(f"tiled/{number}/")}
        tiles = cut_into_tiles(np.asarray(picture), 512, 4)
        np.testing.assert_allclose(
            np.array(tiles.pictures)[:, ::73, ::73] / 127.5 - 1, theirs["published_tiles"], atol=1e-6
        )
        if captioner:
            ((_, subject),) = captioner._in_tiles([picture], None, 2, lambda: None)
            chat, expected = base.chat(base.default_prompt, 16, *subject.tiles), theirs["prompt"]
            assert greedy(captioner, subject, len(theirs["tokens"])) == order[theirs["tokens"]].tolist()
        else:
            chat, expected = base.chat(base.default_prompt, 64, tiles.rows, tiles.columns), theirs["published_prompt"]
        assert [image if token < 0 else token for token in chat] == order[expected].tolist()


def assert_close(ours, theirs):
    """To 1e-4 of the values' own scale."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * max(1, theirs.std()))


@pytest.mark.real_weights
def test_the_published_model_names_what_it_sees():
    captions = hierattn.Captioner.load("smolvlm").caption(list(tiny_smolvlm.pictures()))
    assert all(word in text for word, text in zip(("house", "boat", "traffic light"), captions, strict=True)), captions


def test_any_caption_comes_back_as_it_was_typed(tiny_model):
    vocabulary = open_source("smolvlm").vocabulary

    @given(st.text(min_size=1, max_size=30) | st.sampled_from(["Die Straße, İki 球!", "<image> <end_of_utterance>"]))
    def check(text):
        if caption := clean_caption(text, ""):
            tokens = vocabulary.encode(caption)
            assert vocabulary.decode(tokens) == caption == _spell(vocabulary, tf.constant([tokens]))[0].numpy().decode()
            assert "".join(word for word, _ in vocabulary.group(tokens)[:-1]).replace(" ", "") == caption.replace(
                " ", ""
            )

    check()


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_model")
def test_rows_that_share_a_cache_get_the_keras_models_logits_and_attention():
    """Two images with prompts of different lengths; their rows change parents, and one image then leaves."""
    run, prompts = open_source("smolvlm"), ["Write a caption.", "Why?"]
    settings = [MODELS.settings("smolvlm", rank=2, prompt=text) for text in prompts]
    models = [scrambled(run.family.build(run, x, 0, "float32"), 0) for x in settings]
    features = np.random.default_rng(0).standard_normal((2, 16, 32), np.float32)
    session = networks_of_model(run, models[0]).start(
        [Subject({"global": x}, text) for x, text in zip(features, prompts, strict=True)]
    )
    session.step(np.zeros((2, 1), int), np.full((2, 1), START, np.int32))
    session.step(np.zeros((2, 2), int), np.int32([[10, 11], [12, 13]]))
    session.keep([1])
    logits, attention = session.step(np.array([[1, 0, 1]]), np.int32([[20, 21, 22]]))
    tokens = tf.constant([[[13, 20, 5], [12, 21, 5], [13, 22, 5]]])
    expected, shown = models[1].teacher_force(models[1].encode({"global": tf.constant(features[1:])}), tokens)
    assert_close(logits, expected[:, :, 2].numpy())
    assert_close(attention["global_attention"], shown["global_attention"][:, :, 2].numpy())


@pytest.mark.usefixtures("tiny_model")
def test_the_network_that_is_converted_in_parts_reads_as_the_keras_model_with_its_adapters():
    run = open_source("smolvlm")
    model = scrambled(run.family.build(run, MODELS.settings("smolvlm", rank=2), 0, "float32"), 0)
    features = np.random.default_rng(0).standard_normal((1, 16, 32), np.float32)
    tokens = np.int32([[13, 20, 5], [12, 21, 5]])
    expected, _ = model.teacher_force(model.encode({"global": tf.constant(features)}), tf.constant(tokens[None]))
    networks = ChatNetworks(run)
    in_parts = networks.base.trace_for_engine(run.dimensions, arrays(model))
    networks.graphs = [cached_network("the language model", "in parts", "float32", lambda: in_parts)]
    assert len(model.blocks) > 1 and networks.graphs[0].about["depth"] == len(model.blocks)
    logits = networks.start_chats([Subject({"global": features[0]})]).read([(), (13,), (13, 20), (12,), (12, 21)])
    assert_close(logits[[[0, 1, 2], [0, 3, 4]], :], expected[0].numpy())
