"""Damaged downloads, scores that mean nothing, holes in captions, and devices that we cannot run."""

import hashlib
import json
import subprocess
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import tensorflow as tf
from commands import here
from pycocoevalcap.cider.cider import Cider

from hierattn.app.pretrained.subwords import SubwordVocabulary
from hierattn.config.schema import Text
from hierattn.data.encoders import vgg
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.models import fused_ops
from hierattn.system import hub, runtime
from hierattn.system.errors import UserError

WHOLE = bytes(range(1, 256)) * 100
DAMAGED = WHOLE[:4096] + bytes(8192) + WHOLE[12288:]
REPOSITORY = hub.Repository("owner/model", "0", hashlib.sha256(WHOLE).hexdigest()[:16])


@pytest.mark.parametrize(
    ("name", "blob"),
    [(hub.WEIGHTS, "blob"), ("config.json", hashlib.sha1(b"blob 25500\0" + WHOLE).hexdigest())],
)
def test_a_damaged_download_is_fetched_again(tmp_path, monkeypatch, name, blob):
    link, blob, fetched = tmp_path / name, tmp_path / blob, []
    link.symlink_to(blob)

    def download(*_, **__):
        """Like the hub's client, it fetches only what its cache lacks."""
        if not blob.exists():
            fetched.append(blob.write_bytes(WHOLE))
        return str(link)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.delenv("HIERATTN_MODELS", raising=False)
    REPOSITORY.file(name)
    blob.write_bytes(DAMAGED)
    assert REPOSITORY.file(name).read_bytes() == WHOLE and len(fetched) == 2
    monkeypatch.setattr(hub.cache.files, "file_digest", None)  # The file is not read again.
    assert REPOSITORY.file(name) == link


def test_a_damaged_local_copy_is_refused(tmp_path, monkeypatch):
    (folder := tmp_path / REPOSITORY.name).mkdir(parents=True)
    (folder / hub.WEIGHTS).write_bytes(DAMAGED)
    monkeypatch.setenv("HIERATTN_MODELS", str(tmp_path))
    with pytest.raises(UserError, match="is damaged"):
        REPOSITORY.file(hub.WEIGHTS)


def test_cider_on_long_references_stays_standard_and_is_doubted(faults, capsys):
    folder, scores = faults / "long-references", {}
    references = json.loads((folder / "references.json").read_text())
    for name in ("right", "wrong"):
        path = folder / f"{name}.json"
        assert (
            here("score", "--references", folder / "references.json", "--candidates", path, "--no-meteor", "--json")
            == 0
        )
        output = capsys.readouterr()
        scores[name] = json.loads(output.out)
        assert "CIDEr means nothing at this length" in output.err
        assert scores[name]["cider"] == pytest.approx(
            100 * Cider().compute_score(references, json.loads(path.read_text()))[0]
        )
    assert scores["right"]["rouge_l"] > scores["wrong"]["rouge_l"]


def test_only_the_papers_cleaning_cuts_a_word_out():
    captions = ["a red ball", "a rare ball", "a red ball"]
    for cleaning, spelled in (("unicode", "a rare ball"), ("paper", "a ball")):
        vocabulary = Vocabulary.build(captions, Text(cleaning, min_count=2))
        assert vocabulary.decode(vocabulary.encode(captions[1])) == spelled


def test_the_limit_on_tokens_is_named():
    tokenizer = SimpleNamespace(encode=lambda text: list(text.encode()), pieces=[b""] * 256)
    vocabulary, long = SubwordVocabulary(lambda: tokenizer, Text("unicode", max_words=200)), "பந்து " * 50
    with pytest.raises(UserError, match="limit of 512 tokens, and the shortest has 802"):
        vocabulary.fitted_to([long])
    assert "512 tokens" in vocabulary.fitted_to([long, "short"]).report([long, "short"])


def test_tensorflows_own_reason_for_a_missing_gpu_is_passed_on(monkeypatch):
    log = "I dso_loader.cc:64] Could not load dynamic library 'libcudnn.so.9'; dlerror: no such file\nW Cannot dlopen\n"
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stderr=log))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert "libcudnn.so.9" in runtime._why_no_gpu() and "\n" not in runtime._why_no_gpu()


def test_a_device_without_xla_is_noticed(monkeypatch):
    def refuse(*_):
        raise tf.errors.NotFoundError(None, None, "could not find registered platform")

    monkeypatch.setattr(tf, "function", lambda *_, **__: refuse)
    assert runtime.has_xla.__wrapped__() is False


@pytest.mark.parametrize("has_gpu", [False, True])
def test_tuning_for_cpus_is_left_off_on_a_gpu(monkeypatch, has_gpu):
    for module in (fused_ops, vgg):
        monkeypatch.setattr(module, "has_gpu", lambda: has_gpu)
    ((kernel, _),) = vgg.FrozenConvolutions([(np.zeros((3, 3, 128, 1), "f"), np.zeros(1, "f"))]).convolutions
    assert (len(kernel.shape), fused_ops.LoopKernel(tf.zeros([512, 1024])).kernel.shape[1]) == (
        (4, 1024) if has_gpu else (3, 1040)
    )
