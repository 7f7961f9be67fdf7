"""The cache of features, with a tiny SigLIP as the encoder."""

import os

import numpy as np
import pytest
import tiny_siglip
from commands import here
from photos import folder_of
from safetensors.numpy import save_file

from hierattn.datasets import scenes
from hierattn.encoders import cache
from hierattn.encoders.extractor import Extractor


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "cache"))


@pytest.mark.slow
def test_a_changed_caption_costs_no_extraction_and_a_new_photograph_costs_one(tmp_path, monkeypatch, capsys):
    extracted, infer = [], Extractor._infer
    monkeypatch.setattr(Extractor, "_infer", lambda self, b, inputs: extracted.extend(inputs) or infer(self, b, inputs))
    save_file(tiny_siglip.vision_weights(), weights := tmp_path / "tiny.safetensors")
    root, encoder = folder_of(tmp_path / "photos"), f"data.global_encoder={{kind: siglip, grid: 2, weights: {weights}}}"

    def prepare(*settings):
        extracted.clear()
        assert (
            here(
                "prepare",
                "--data",
                "custom",
                "--root",
                root,
                "--set",
                encoder,
                "data.local_encoder.kind=none",
                *settings,
            )
            == 0
        )
        return len(extracted)

    assert prepare() == 12
    scenes.draw(99).save(root / "images" / "new.png")
    table = root / "captions.csv"
    table.write_text(table.read_text().replace("red", "crimson") + "new.png,a new scene\n")
    assert prepare() == 1 and prepare("data.global_encoder.grid=4") == 13
    assert here("cache") == 0 and capsys.readouterr().out.count(" 13 ") == 2
    assert here("cache", "--clear") == 0 and not cache.entries(cache.features_folder())


def test_the_entries_that_were_used_last_stay_within_the_limit(monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0.0000145")  # That is three entries and a half.
    kept, arrays = cache.FeatureCache({"kind": "test"}), {"x": np.ones(1000, np.float32)}
    for number, name in enumerate("abc"):
        kept.put(name, arrays)
        os.utime(kept.folder / f"{name}.safetensors", (number, number))
    assert kept.get("a")
    kept.put("d", arrays)
    assert [name for name in "abcd" if kept.get(name)] == ["a", "c", "d"]
    (kept.folder / "a.safetensors").write_bytes(b"damaged")
    assert kept.get("a") is None
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0")
    assert cache.FeatureCache({"kind": "test"}).get("c") is None
