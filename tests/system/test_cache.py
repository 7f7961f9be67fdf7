"""The cache, with a tiny SigLIP as the encoder."""

import errno
import os

import numpy as np
import pytest
import tiny_siglip
from commands import here
from photos import TOY, folder_of
from PIL import Image, PngImagePlugin
from safetensors.numpy import save_file

from hierattn.data.datasets import scenes
from hierattn.data.encoders.cache import FeatureCache
from hierattn.data.encoders.extractor import Extractor
from hierattn.system import cache
from hierattn.system.errors import UserError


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
    (tagged := PngImagePlugin.PngInfo()).add_text("Author", "Someone")
    Image.open(root / "images/0.png").save(root / "images/0.png", pnginfo=tagged)
    assert prepare() == 0
    capsys.readouterr()
    assert here("cache") == 0 and (shown := capsys.readouterr().out).count(" 13 ") == 2
    assert all(kind.name in shown for kind in (*cache.DISPOSABLE, cache.RECORDS))
    records = cache.entries(cache.RECORDS)
    assert here("cache", "--clear") == 0 and not any(map(cache.entries, cache.DISPOSABLE))
    assert len(records) == 4 and cache.entries(cache.RECORDS) == records


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_stops_no_extraction(tmp_path, monkeypatch, capsys):
    root = folder_of(tmp_path / "photos")
    monkeypatch.setenv("HIERATTN_CACHE", str(root / "captions.csv/cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert here("prepare", "--data", "custom", "--root", root, "--set", *TOY) == 0
    assert "cannot be written" in capsys.readouterr().err and list(tmp_path.glob("hierattn-*/*/manifest.json"))


def zero_a_stretch(path):
    content = bytearray(path.read_bytes())
    middle = len(content) * 2 // 3
    content[middle : middle + 4] = bytes(4)
    path.write_bytes(content)


def test_every_kind_of_entry_notices_damage(tmp_path):
    kept = FeatureCache({"kind": "test"})
    kept.put("a", {"x": np.full(1000, 0.1, np.float32)})
    zero_a_stretch(kept.folder / "a.safetensors")
    assert kept.get("a") is None
    cache.Notes(cache.DIGESTS, path := tmp_path / "notes").put("key", "a value that is long enough")
    assert cache.Notes(cache.DIGESTS, path).get("key")
    path.write_bytes(path.read_bytes().replace(b"long", b"lung"))
    assert cache.Notes(cache.DIGESTS, path).get("key") is None
    whole = (picture := scenes.ensure(2) / "images/000001.png").read_bytes()
    zero_a_stretch(picture)
    assert (scenes.ensure(2) / "images/000001.png").read_bytes() == whole


def test_old_folders_are_evicted_but_not_those_in_use(monkeypatch):
    monkeypatch.setattr(cache, "USUAL_LIMIT_GIGABYTES", 1500e-9)

    def unpack(name):
        return cache.cached_folder(cache.UNPACKED, name, lambda folder: (folder / "file").write_bytes(bytes(1000)))

    old, recent = unpack("old"), unpack("recent")
    os.utime(old, (0, 0))
    assert unpack("new").exists() and recent.exists() and not old.exists()


def test_short_commands_list_the_cache_only_once_they_have_added_enough_together(monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0.001")
    listed, entries = [], cache.entries
    monkeypatch.setattr(cache, "entries", lambda kind: listed.append(number) or entries(kind))
    for number in range(9):
        monkeypatch.setattr(cache, "_room", {})  # As in a new process.
        cache.write_bytes(cache.FEATURES, f"test/{number}.safetensors", bytes(4900))
    assert listed == [0, 4, 8]  # 2% of the limit holds four.
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0.00002")
    cache.write_bytes(cache.FEATURES, "test/last.safetensors", bytes(4900))
    assert len(entries(cache.FEATURES)) == 3


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    def fill(folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(UserError, match="the disk that holds .*networks is full"):
        cache.cached_folder(cache.NETWORKS, "name", fill)
    assert not cache.entries(cache.NETWORKS)


def test_the_entries_that_were_used_last_stay_within_the_limit(monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0.0000147")  # That is three entries and a half.
    kept, arrays = FeatureCache({"kind": "test"}), {"x": np.ones(1000, np.float32)}
    for number, name in enumerate("abc"):
        kept.put(name, arrays)
        os.utime(kept.folder / f"{name}.safetensors", (number, number))
    assert kept.get("a")
    kept.put("d", arrays)
    assert [name for name in "abcd" if kept.get(name)] == ["a", "c", "d"]
    (kept.folder / "a.safetensors").write_bytes(b"damaged")
    assert kept.get("a") is None
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0")
    assert FeatureCache({"kind": "test"}).get("c") is None
