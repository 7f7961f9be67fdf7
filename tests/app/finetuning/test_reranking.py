"""Choosing among a beam's captions by SigLIP and by the captions of similar photographs."""

import json

import numpy as np
import pytest
import tiny_siglip
from commands import SMALL, here, refusal
from photos import TOY, folder_of
from pycocoevalcap.cider.cider import Cider

import hierattn
from hierattn.app.finetuning import reranking
from hierattn.app.pretrained.neighbours import Mixing, Neighbours
from hierattn.app.pretrained.reranker import Reranker
from hierattn.app.pretrained.vectors import vector_in_grid
from hierattn.config.encoders import GLOBAL_ENCODERS, LOCAL_ENCODERS
from hierattn.config.schema import Data
from hierattn.data.datasets import scenes
from hierattn.data.encoders.extractor import Extractor
from hierattn.data.encoders.matcher import VECTOR, Matcher
from hierattn.runs.run import Run
from hierattn.training.validation import Validation


def test_the_merit_adds_siglips_logit_and_the_cider_against_the_similar_photograph(monkeypatch):
    references = [["a dog runs on grass", "the brown dog runs"], ["a red boat sails"], ["two people climb a rock"]]
    neighbours = Neighbours(np.eye(3), references, Mixing(100, 8, match_weight=0.1, consensus_weight=3))
    monkeypatch.setattr(Matcher, "match", lambda *_: np.array([5.0, -2.0]))
    captions, own = ["a red dog", "a brown dog runs"], np.array([-1.0, -1.5])
    by_image = dict(enumerate(references))
    ciders = [Cider().compute_score(by_image, dict.fromkeys(by_image, [text]))[1][0] for text in captions]
    found = Reranker(neighbours, Matcher()).merits(np.eye(3)[0], captions, own)
    np.testing.assert_allclose(found, own + [0.5, -0.2] + 3 * np.array(ciders), atol=1e-6)


@pytest.fixture
def tiny_grid(tiny_model, monkeypatch):
    monkeypatch.setattr("hierattn.data.encoders.build.pretrained_weights", lambda *_: tiny_siglip.weights())


@pytest.mark.usefixtures("tiny_grid")
def test_the_grid_holds_siglips_own_vector_less_its_mean():
    data = Data(
        global_encoder=GLOBAL_ENCODERS.settings("siglip", grid=2), local_encoder=LOCAL_ENCODERS.settings("none")
    )
    (grid,) = Extractor.for_data(data).stream([scenes.draw(0)])
    (whole,) = Matcher().picture_extractor.stream([scenes.draw(0)])
    centred = whole.regions[VECTOR][0] - whole.regions[VECTOR][0].mean()
    found = vector_in_grid(grid.regions["global_features"])
    np.testing.assert_allclose(found, centred / np.linalg.norm(centred), atol=1e-3)


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_grid")
@pytest.mark.parametrize("encoder", [pytest.param("toy", marks=pytest.mark.exhaustive), "siglip"])
def test_train_caption_and_evaluate_all_rerank_alike(encoder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Validation, "draw", lambda *_: None)
    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda *_: None)
    monkeypatch.setattr(reranking, "LEAD", 1e9)
    # This judge prefers the caption that comes first in the alphabet, whatever the model thinks of it.
    monkeypatch.setattr(Matcher, "match", lambda self, vector, texts: -1e4 * np.argsort(np.argsort(texts)))
    photos, run = folder_of(tmp_path / "photos", 24, scenes.captions), tmp_path / "run"
    settings = [*SMALL, *TOY, "phases.mle={steps: 60, learning_rate: 0.02, validations: 1}"]
    settings += ["decoding.max_steps=30", "rerank=4", "model.output=linear", "model.normalize=true"]
    if encoder == "siglip":  # Its grid has the picture's vector, so SigLIP must not look a second time.
        settings.append("data.global_encoder={kind: siglip, grid: 4}")
        monkeypatch.delattr(Matcher, "picture_extractor")
    command = ["train", "hier_mle", "--data", "custom", "--root", photos, "--out", run, "--set", *settings]
    assert "each choose the caption" in refusal(capsys, *command, "neighbours=true")
    assert here(*command) == 0 and "mle uses SigLIP and the consensus" in capsys.readouterr().err
    scored, captioner = Run.open(run).test_captions("mle"), hierattn.Captioner.load(run)
    picture = photos / scored[0]["image_id"]
    found = captioner.describe(picture, num=2)
    assert found.caption == scored[0]["caption"] < found.alternatives[0].caption
    with monkeypatch.context() as alone:  # These choices turn the neighbours off.
        alone.delattr(Neighbours, "consensus")
        alone.delattr(Neighbours, "merits")
        assert captioner.caption(picture, beam=1) == captioner.caption(picture, sample=True, top_k=1)
    assert here("evaluate", run, "--no-meteor", "--out", tmp_path / "captions.json") == 0
    assert json.loads((tmp_path / "captions.json").read_text()) == scored
    assert here(*command, "rerank=null", "--out", tmp_path / "plain", "--reuse", run) == 0
    assert "Reusing mle" in capsys.readouterr().err and Run.open(tmp_path / "plain").test_captions("mle") != scored
