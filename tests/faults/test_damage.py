"""Damaged files, and run folders from someone else."""

import io
import json
import shutil
import struct
import subprocess
import warnings

import numpy as np
import pytest
import tensorflow as tf
from commands import here, refusal, start
from photos import TOY
from PIL import Image

import hierattn
from hierattn.config.encoders import GLOBAL_ENCODERS, LOCAL_ENCODERS
from hierattn.config.schema import Data
from hierattn.data.datasets import scenes
from hierattn.data.encoders import extractor
from hierattn.data.encoders.detector_safety import refuse_unsafe_detector
from hierattn.data.images.in_graph import decode_picture
from hierattn.data.images.pixels import load_image
from hierattn.metrics import bootstrap, meteor
from hierattn.runs.arrays import load_arrays
from hierattn.runs.run import Run


@pytest.fixture
def run(demo, tmp_path):
    scenes.draw(0).save(tmp_path / "a.png")
    return shutil.copytree(demo[0], tmp_path / "run")


def edit(run, change):
    content = json.loads((run / "run.json").read_text())
    change(content)
    (run / "run.json").write_text(json.dumps(content))


def test_a_damaged_avif_is_named_and_the_rest_go_on(faults, capsys):
    assert here("prepare", "--data", "custom", "--root", faults / "damaged-avif", "--set", *TOY) == 0
    assert "unreadable: " + str(faults / "damaged-avif/b.avif") in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "AVIF", "HEIF"])
def test_a_damaged_picture_gives_pixels_or_a_user_error(kind):
    scenes.draw(0).save(stream := io.BytesIO(), kind)
    whole, random, refused = np.frombuffer(stream.getvalue(), np.uint8), np.random.default_rng(0), 0
    for _ in range(20):
        damaged = whole[: random.integers(40, 2 * len(whole))].copy()
        damaged[random.integers(len(damaged), size=3)] = 255
        try:
            assert load_image(io.BytesIO(damaged.tobytes()), 10**6).shape[2] == 3
        except hierattn.UserError:
            refused += 1
    assert refused


def test_reading_ahead_is_bounded_in_bytes_and_leaves_warnings_alone(monkeypatch):
    monkeypatch.setattr(extractor, "READ_AHEAD_BYTES", 2 * 3 * 128**2)
    loaded = []
    monkeypatch.setattr(extractor, "load_image", lambda source, **_: loaded.append(1) or load_image(source))
    stream = extractor.Extractor.for_data(
        Data(global_encoder=GLOBAL_ENCODERS.settings("toy"), local_encoder=LOCAL_ENCODERS.settings("none"))
    ).stream
    filters = list(warnings.filters)
    for done, _ in enumerate(stream([scenes.draw(0)] * 40)):
        assert len(loaded) - done <= 4 and warnings.filters == filters


@pytest.mark.slow
@pytest.mark.parametrize("bits", [1, 2, 4])
@pytest.mark.parametrize("options", [{}, {"transparency": 0}])
def test_the_export_reads_low_bit_pngs(bits, options):
    for picture in (scenes.draw(0).quantize(2**bits), scenes.draw(0).convert("1")):
        picture.save(stream := io.BytesIO(), "PNG", bits=bits if picture.mode == "P" else 1, **options)
        np.testing.assert_array_equal(decode_picture(tf.constant(stream.getvalue()))[0], load_image(stream))


def test_a_wrong_type_anywhere_in_the_description_is_one_line(run, capsys):
    whole = json.loads((run / "run.json").read_text())
    places = [[key] for key in whole] + [
        [key, inner] for key in ("config", "encoders", "widths") for inner in whole[key]
    ]
    for *above, key in places:
        content = json.loads(json.dumps(whole))
        (content[above[0]] if above else content)[key] = [1]
        (run / "run.json").write_text(json.dumps(content))
        assert "run.json" in refusal(capsys, "caption", run, run.parent / "a.png")


@pytest.mark.parametrize("harm", ["deleted", "truncated", "zeroed"])
def test_lost_weights_are_named(run, harm, capsys):
    path = run / "phases" / Run.read(run).default_phase / "captioner.safetensors"
    half = path.read_bytes()[: path.stat().st_size // 2]
    path.write_bytes(half + bytes(path.stat().st_size - len(half)) * (harm == "zeroed"))
    if harm == "deleted":
        path.unlink()
    assert str(path) in refusal(capsys, "caption", run, run.parent / "a.png")
    assert str(path) in refusal(capsys, "train", "hier_pg", "--out", run, "--set", "evaluation.meteor=false")


def test_zeros_are_found_in_weights_that_have_no_checksum(tmp_path):
    from safetensors.numpy import save_file

    values = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
    save_file({"w": values, "b": np.zeros(64, np.float32)}, path := tmp_path / "captioner.safetensors")
    assert load_arrays(path)
    path.write_bytes(path.read_bytes()[:-512] + struct.pack("512x"))
    with pytest.raises(hierattn.UserError, match="damaged"):
        load_arrays(path)


def test_caption_is_quiet_in_a_pipe_and_checks_its_outputs_first(run, capsys):
    for number in range(100):
        Image.new("RGB", (8, 8)).save(run.parent / f"{number}.png")
    process = start("caption", run, run.parent)
    subprocess.run(["head", "-1"], stdin=process.stdout, check=True)
    process.stdout.close()
    errors = process.stderr.read()
    assert process.wait() == 0 and len(errors) < 400 and "pipe" not in errors, errors
    for flag in ("--html", "--csv", "--attention"):
        assert "cannot write" in refusal(capsys, "caption", run, run.parent, flag, run.parent / "a.png/page")


@pytest.mark.parametrize("script", ["exit 1", 'test "$1" = -version && echo version'])
def test_a_java_that_exits_at_once(script, tmp_path, monkeypatch):
    (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(meteor, "_jar", meteor.functools.cache(meteor._jar.__wrapped__))
    scores = bootstrap.resampled_scores({"1": ["a b"], "2": ["c"]}, {"1": "a", "2": "c"}, bootstrap.resampling(2), True)
    assert "meteor" not in scores and "cider" in scores


def test_a_detector_that_does_more_than_compute_needs_trust(run, tmp_path, capsys):
    module = tf.Module()
    module.serving_default = tf.function(lambda: tf.io.write_file(str(tmp_path / "mark"), "") and 1, input_signature=[])
    tf.saved_model.save(module, str(tmp_path / "detector"))
    encoder = {"kind": "detector", "weights": str(tmp_path / "detector")}
    edit(run, lambda content: content["config"]["data"]["local_encoder"].update(encoder))
    for command in (
        ["caption", run, tmp_path / "a.png"],
        ["evaluate", run],
        ["train", "hier_mle", "--start-from", run],
    ):
        message = refusal(capsys, *command)
        assert "WriteFile" in message and "--trust-code" in message
    assert "--trust-code" not in refusal(capsys, "caption", run, tmp_path / "a.png", "--trust-code")
    module.serving_default = tf.function(lambda: tf.constant(1.0) + 1, input_signature=[])
    tf.saved_model.save(module, str(tmp_path / "detector"))
    refuse_unsafe_detector(Data(local_encoder=LOCAL_ENCODERS.settings(**encoder)))
    assert not (tmp_path / "mark").exists()


def test_opening_a_run_writes_only_in_the_run_and_the_cache(run, tmp_path, capsys):
    elsewhere = str(tmp_path / "elsewhere")
    edit(run, lambda content: [part.update(records=elsewhere) for part in (content, content["config"]["data"])])
    assert here("evaluate", run, "--no-meteor") == 0 and not (tmp_path / "elsewhere").exists()
    edit(run, lambda content: content["config"]["data"].update(name="../../out"))
    assert "data.name" in refusal(capsys, "evaluate", run)
