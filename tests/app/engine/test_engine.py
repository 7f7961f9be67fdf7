"""The engine against the Keras models that it is converted from."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tiny
import tiny_smolvlm
from commands import REPOSITORY, here, refusal

import hierattn
from hierattn.app.captioning.graphs import trace_recurrent
from hierattn.app.captioning.sessions import RecurrentSession
from hierattn.app.engine import cache, convert, quantize, quantize_convolutions
from hierattn.config.encoders import GLOBAL_ENCODERS, LOCAL_ENCODERS
from hierattn.config.schema import Data
from hierattn.data.encoders.extractor import Extractor
from hierattn.data.images.resizing import Squeeze
from hierattn.models.encoder import resize, standardize
from hierattn.models.graph import Graph

pytestmark = pytest.mark.usefixtures("engine")


def cosines(ours, theirs):
    ours, theirs = np.float32(ours), np.float32(theirs)
    return (ours * theirs).sum(-1) / np.linalg.norm(ours, axis=-1) / np.linalg.norm(theirs, axis=-1)


@pytest.mark.parametrize("shape", [(301, 457), (20, 31)])
def test_pillow_resizes_as_tensorflow_does(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    expected = standardize(resize(pixels, (64, 64)))
    np.testing.assert_allclose(Squeeze(64)(pixels, exact=True), expected, atol=1e-3)
    np.testing.assert_allclose(Squeeze(64)(pixels), expected, atol=1.01 / 255 / 0.224)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    ["hierarchical", "context_aware"]
    + [pytest.param(x, marks=pytest.mark.exhaustive) for x in ("local", "non_attentional", "att2all", "sentinel")],
)
def test_a_papers_captioner_gives_its_keras_logits_at_other_sizes(kind):
    model = tiny.captioner(tiny.settings(kind, normalize=True, objects=4), fused=False).model
    graphs = trace_recurrent(model)
    networks = [cache.cached_network(f"part {n}", kind, "float32", lambda x=x: x) for n, x in enumerate(graphs)]
    regions, tokens = tiny.regions(tiny.images(3)), np.array([[4, 5, 6]] * 3, np.int32)
    expected = model({f"{name}_features": x for name, x in regions.items()} | {"tokens": tokens})
    session = RecurrentSession(*networks, [regions[name].numpy() for name in model.branches])
    for place, word in enumerate([1, 4, 5]):
        logits, _ = session.step(np.zeros((3, 2), int), np.full((3, 2), word, np.int32))
        np.testing.assert_allclose(logits[:, 1], expected[:, place], atol=1e-4)


def one_product(rows, weights):
    kernel = tf.Variable(weights)
    function = tf.function(lambda x: [x @ kernel]).get_concrete_function(tf.TensorSpec(rows.shape))
    return Graph(function, [rows], examples=[rows], model=kernel)


def relative_error(ours, theirs):
    return (np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)).mean()


@pytest.fixture
def float32_between_products(monkeypatch):
    """The rounding of bfloat16 would hide that of int8."""
    monkeypatch.setattr("hierattn.app.engine.network.has_bfloat16", lambda: False)
    monkeypatch.setattr(convert, "has_avx2", lambda: True)


@pytest.mark.usefixtures("float32_between_products")
@pytest.mark.parametrize("made_with_vnni", [False, True])
@pytest.mark.parametrize("outliers", ["none", "channels", "tokens", "values"])
def test_int8_keeps_its_error_small_whatever_the_outliers(outliers, made_with_vnni, monkeypatch):
    """An export may be run on another kind of processor than the one that made it."""
    random = np.random.default_rng(0)
    rows, weights = random.standard_normal((300, 256), np.float32), random.standard_normal((256, 256), np.float32)
    if outliers == "channels":
        rows[:, :3] *= 30
    elif outliers == "tokens":
        rows[7::15] *= 20
    elif outliers == "values":
        rows[np.arange(300), np.arange(300) % 256] = 20
    monkeypatch.setattr(convert, "has_vnni", lambda: made_with_vnni)
    network = cache.cached_network("a product", [outliers, made_with_vnni], "int8", lambda: one_product(rows, weights))
    assert ('type="Convolution"' in (network.folder / "network.xml").read_text()) != made_with_vnni
    assert cosines(network(rows)[0], rows @ weights).min() > 0.998
    for brightness in (1, 100):  # Photographs may reach far beyond the examples.
        assert relative_error(network(brightness * rows)[0], brightness * rows @ weights) < 0.016
    assert (network.folder / "network.bin").stat().st_size < 0.35 * weights.nbytes


@pytest.mark.usefixtures("float32_between_products")
def test_a_large_int8_weight_blurs_only_its_own_group():
    random = np.random.default_rng(0)
    rows, weights = random.standard_normal((8, 256), np.float32), random.standard_normal((256, 256), np.float32)
    rows[:, : quantize.GROUP], weights[0] = 0, 100
    graph = dataclasses.replace(one_product(rows, weights), examples=())
    network = cache.cached_network("a product", "groups", "int8", lambda: graph)
    assert relative_error(network(rows)[0], rows @ weights) < 0.012
    assert (network.folder / "network.bin").stat().st_size < 0.3 * weights.nbytes


@pytest.mark.usefixtures("float32_between_products")
def test_the_matrix_that_reads_the_pixels_is_not_rounded():
    random = np.random.default_rng(0)
    picture, weights = random.random((1, 16, 16, 3), np.float32), random.standard_normal((768, 128), np.float32)
    kernel = tf.Variable(weights)
    patches = tf.function(lambda x: [tf.reshape(x, [1, 768]) @ kernel])
    graph = Graph(patches.get_concrete_function(tf.TensorSpec(picture.shape)), [picture], examples=[picture])
    network = cache.cached_network("a patch", "pixels", "int8", lambda: graph)
    assert relative_error(network(picture)[0], picture.reshape(1, 768) @ weights) < 1e-5


@pytest.mark.usefixtures("float32_between_products")
def test_int8_convolutions_stay_close_on_brighter_pictures_and_keep_each_channels_mean():
    random = np.random.default_rng(0)
    example, picture = random.random((2, 1, 24, 24, 64), np.float32)
    exact = [tf.Variable(np.eye(64, dtype=np.float32)[None, None])] * quantize_convolutions.EXACT_CONVOLUTIONS
    weights = random.standard_normal((3, 3, 64, 256), np.float32)
    kernel = tf.Variable(weights)

    def network(x):
        for unchanged in exact:
            x = tf.nn.relu(tf.nn.conv2d(x, unchanged, 1, "SAME"))
        return [tf.nn.conv2d(x, kernel, 1, "VALID")]

    graph = Graph(tf.function(network).get_concrete_function(tf.TensorSpec(example.shape)), [example], {}, [example])
    rounded = cache.cached_network("a convolution", "of a ResNet", "int8", lambda: graph)
    assert (rounded.folder / "network.xml").read_text().count('type="FakeQuantize"') == 1
    assert (rounded.folder / "network.bin").stat().st_size < 0.45 * weights.nbytes
    assert relative_error(rounded(1.2 * picture)[0], graph(1.2 * picture)[0]) < 0.02
    errors = (rounded(picture)[0] - graph(picture)[0]).reshape(-1, 256)
    assert np.abs(errors.mean(0)).mean() < 0.2 * errors.std(0).mean()  # With the biases left alone, the two are equal.


@pytest.mark.parametrize("channels", [64, 65])
def test_two_neighbouring_int8_products_add_up_within_16_bits(channels):
    matrix = np.random.default_rng(0).standard_cauchy((500, channels))
    matrix[0] = 1
    rounded = np.rint(matrix / quantize.row_scales(matrix, meets_int8=True))
    assert np.abs(rounded).max() == 127
    for first in range(0, channels, 2):
        for activations in ([255, 255], [255, 0], [0, 255]):
            pair = rounded[:, first : first + 2]
            assert np.abs(pair @ activations[: pair.shape[1]]).max() < 2**15


def test_a_damaged_network_is_converted_again_and_a_wrong_one_is_refused(monkeypatch):
    rows, weights = np.ones((2, 3), np.float32), np.arange(1, 7, dtype=np.float32).reshape(3, 2)
    network = cache.cached_network("a product", "damage", "float32", lambda: one_product(rows, weights))
    path = network.folder / "network.bin"
    path.write_bytes(bytes(path.stat().st_size))
    network = cache.cached_network("a product", "damage", "float32", lambda: one_product(rows, weights))
    np.testing.assert_array_equal(network(rows)[0], rows @ weights)
    monkeypatch.setattr(Graph, "__call__", lambda self, x: [x @ weights + 1])
    with pytest.raises(cache.CannotConvert, match="differ from the Keras model's"):
        cache.cached_network("a product", "wrong", "float32", lambda: one_product(rows, weights))


def test_a_cache_that_cannot_be_written_stops_no_work(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "file/cache"))
    rows = np.eye(2, dtype=np.float32)
    network = cache.cached_network("a product", "unkept", "float32", lambda: one_product(rows, 3 * rows))
    np.testing.assert_array_equal(network(rows)[0], 3 * rows)


RUNS_THE_EXPORT = """
import json, runpy, sys
from PIL import Image
script = runpy.run_path(sys.argv[1])
precision = script["LANGUAGE"].get_property("INFERENCE_PRECISION_HINT").get_type_name()
print(json.dumps([[script["caption"](Image.open(path)) for path in sys.argv[2:]], precision]))
"""
STARTS_ALONE = """
import sys
from hierattn.cli.main import main
assert main(sys.argv[1:]) == 0
assert not {"tensorflow", "keras", "openvino_telemetry"} & set(sys.modules)
"""


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_model")
def test_once_converted_it_captions_and_exports_with_no_tensorflow_and_no_analytics(tmp_path, monkeypatch, capsys):
    next(tiny_smolvlm.pictures()).resize((32, 32)).save(photo := tmp_path / "house.png")
    monkeypatch.setenv("HIERATTN_FEATURE_CACHE_GB", "0")
    command = ["caption", "smolvlm", str(photo), "--json", "--beam", "1", "--html", str(tmp_path / "page.html")]
    assert here(*command) == 0
    on_engine = capsys.readouterr().out

    def python(*words):
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY), "PYTHONUTF8": "1"}
        return subprocess.run([sys.executable, *words], env=environment, check=True, stdout=subprocess.PIPE).stdout

    assert json.loads(python("-c", STARTS_ALONE, *command)) == json.loads(on_engine)
    exporting = ["export", "smolvlm", "--format", "openvino", "--out", tmp_path / "export"]
    assert here(*exporting) == here(*exporting) == 0
    exported = python(tmp_path / "export/caption.py", photo).decode().split("\t", 1)[1]
    assert " ".join(exported.split())[:20] == json.loads(on_engine)[0]["caption"][:20]
    (tmp_path / "export/caption.py").write_text("# My own.")
    assert "not overwritten" in refusal(capsys, *exporting)
    monkeypatch.setenv("HIERATTN_ENGINE", "tensorflow")
    assert hierattn.Captioner.load("smolvlm").caption(photo, beam=1) == json.loads(on_engine)[0]["caption"]


@pytest.mark.slow
def test_the_default_of_int8_on_the_engine_gives_the_whole_caption_of_keras(tmp_path, monkeypatch, capsys):
    """A random model is unsure of every word, so that any rounding changes its caption. This one is taught two."""
    captions = ["A red house.", "Two blue boats on the sea."]
    tiny_smolvlm.write(tmp_path / "models")
    monkeypatch.setenv("HIERATTN_MODELS", str(tmp_path / "models"))
    (photos := tmp_path / "photos").mkdir()
    for number, picture in enumerate(list(tiny_smolvlm.pictures())[:2] * 4):
        picture.crop((number, number, 512, 512)).resize((64, 64)).save(photos / f"{number}.png")
        (photos / f"{number}.txt").write_text(captions[number % 2])
    for variable in ("HIERATTN_ENGINE", "HIERATTN_PRECISION"):
        monkeypatch.delenv(variable)
    monkeypatch.setattr("hierattn.training.validation.Validation.draw", lambda *_: None)
    settings = ["phases.mle={steps: 150, learning_rate: 0.02, validations: 1, shrink: false}", "phases.refit=null"]
    settings += ["neighbours=false", "evaluation={test: false, meteor: false}"]
    assert (
        here("train", "finetune", "--data", "custom", "--root", photos, "--out", tmp_path / "run", "--set", *settings)
        == 0
    )
    capsys.readouterr()
    assert here("caption", tmp_path / "run", photos / "0.png", photos / "1.png", "--json") == 0
    output, messages = capsys.readouterr()
    assert [x["caption"] for x in json.loads(output)] == captions and "with OpenVINO" in messages
    captioner = hierattn.Captioner.load(tmp_path / "run")
    networks = [captioner._extractor.runners["global"].network, *captioner._writer.members[0].graphs]
    assert [network.about["precision"] for network in networks] == ["int8", "int8"]
    assert networks[1]._request.get_compiled_model().get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE") == 0
    assert here("export", tmp_path / "run", "--format", "openvino", "--out", tmp_path / "export") == 0
    # The script has an OpenVINO core of its own. If another thread collected that here, this process would be left
    # with a freed stack for its signals, and the next signal would crash it.
    command = [sys.executable, "-c", RUNS_THE_EXPORT, tmp_path / "export/caption.py", *sorted(photos.glob("[01].png"))]
    exported, precision = json.loads(subprocess.check_output(command))
    assert exported == captions and precision in ("f32", "bf16")
    assert captioner.model and captioner.caption([photos / "0.png", photos / "1.png"]) == captions


@pytest.mark.parametrize(
    "name", ["app/captioning/graphs.py", "app/engine/calibration.py", "layers/core.py", "app/server/http.py"]
)
def test_an_edit_to_what_a_network_is_traced_from_converts_it_again(name, tmp_path):
    before = cache.source_digest(package := shutil.copytree(REPOSITORY / "hierattn", tmp_path / "hierattn"))
    (package / name).write_text("# Edited.")
    assert (cache.source_digest.__wrapped__(package) == before) == ("server" in name)


def test_a_write_that_fails_during_conversion_names_the_disk(monkeypatch):
    rows = np.eye(2, dtype=np.float32)

    def save_model(*_, **__):
        raise RuntimeError("basic_ios::clear: iostream error")

    monkeypatch.setattr(convert.openvino(), "save_model", save_model)
    with pytest.raises(hierattn.UserError, match="the disk that holds .*networks is full"):
        cache.cached_network("a product", "full", "float32", lambda: one_product(rows, 3 * rows))


@pytest.mark.real_weights
@pytest.mark.parametrize("kind", ["resnet50", "dinov2", "siglip", "detr", "smolvlm-256m"])
def test_the_published_encoders_match_keras(kind, monkeypatch):
    def features(precision):
        encoders = ("none", kind) if kind == "detr" else (kind, "none")
        data = Data(
            precision=precision,
            global_encoder=GLOBAL_ENCODERS.settings(encoders[0]),
            local_encoder=LOCAL_ENCODERS.settings(encoders[1]),
        )
        found = Extractor.for_data(data).stream(tiny_smolvlm.oblong_pictures())
        return [item.regions["local_features" if kind == "detr" else "global_features"] for item in found]

    ours = features("float32")
    monkeypatch.setenv("HIERATTN_ENGINE", "tensorflow")
    assert cosines(ours, theirs := features("float32")).mean() > 0.9999
    rounded = features("int8")
    if kind == "detr":  # Objects whose scores are close change places.
        assert np.mean([cosines(x[:, None], y[None]).max(1) for x, y in zip(rounded, theirs, strict=True)]) > 0.98
    else:
        assert cosines(rounded, theirs).mean() > {"resnet50": 0.98, "siglip": 0.99}.get(kind, 0.995)
