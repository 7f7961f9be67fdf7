"""Against transformers' stored outputs. `-m real_weights` runs the published model too, which downloads 0.5 GB."""

import dataclasses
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
from hierattn import pretrained
from hierattn.config.schema import Decoding, Model, Runtime
from hierattn.inference.decoder import Decoder
from hierattn.inference.export import _spell
from hierattn.models.selection import flat_captioner
from hierattn.models.smolvlm.family import SmolVLM
from hierattn.runs.pretrained import open_run
from hierattn.runs.restoring import new_captioner
from hierattn.text.cleaning import clean_caption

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
    vision = captioner._extractor.encoders["global"]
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
        regions = {"global": features}
        greedy = captioner._decoder()[0].compiled(regions, tf.constant([0, 0], tf.int64))["tokens"][0]
        assert greedy.numpy()[: len(tokens)].tolist() == tokens.tolist()


def assert_close(ours, theirs):
    """To 1e-4 of the values' own scale."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * max(1, theirs.std()))


@pytest.mark.real_weights
def test_the_published_model_names_what_it_sees():
    captions = hierattn.Captioner.load("smolvlm").caption(list(tiny_smolvlm.pictures()))
    assert all(word in text for word, text in zip(("house", "boat", "traffic light"), captions, strict=True)), captions


def test_any_caption_comes_back_as_it_was_typed(tiny_model):
    vocabulary = open_run("smolvlm").vocabulary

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
@pytest.mark.parametrize("beam", [1, 3])
def test_the_block_that_is_traced_once_decodes_as_the_plain_graph(beam):
    run = open_run("smolvlm")
    model = scrambled(new_captioner(run, Model("smolvlm", rank=2)), 0)
    plain = dataclasses.replace(run, config=dataclasses.replace(run.config, runtime=Runtime(fused=False)))
    assert type(flat_captioner(model, eager=True)) is model.fused_class
    batch = {"global": tf.random.stateless_normal([2, 16, 32], [0, 0])}
    fast, slow = (list(Decoder(x, model, Decoding(beam, max_steps=5))(batch)) for x in (run, plain))
    for ours, theirs in zip(fast, slow, strict=True):
        for name in theirs:
            np.testing.assert_allclose(ours[name], theirs[name], atol=1e-4)
