import json
import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from hierattn.config.encoders import GLOBAL_ENCODERS, LOCAL_ENCODERS
from hierattn.config.schema import Data
from hierattn.data.datasets import scenes
from hierattn.data.encoders import repositories, settings
from hierattn.data.encoders.applications import caffe
from hierattn.data.encoders.build import build_encoder
from hierattn.data.encoders.extractor import Extractor
from hierattn.data.encoders.identity import identities
from hierattn.data.encoders.settings import BFLOAT16_ENCODERS, settle_encoders
from hierattn.models.encoder import adaptive_max_pool
from hierattn.models.precision import Precision
from hierattn.system import processor
from hierattn.system.errors import DownloadError, UserError
from hierattn.system.hub import pretrained_weights


@pytest.mark.parametrize(("height", "width", "grid"), [(15, 20, 14), (7, 7, 14), (14, 33, 7), (1, 2, 3)])
def test_adaptive_pooling_has_pytorchs_bins(height, width, grid):
    maps = np.random.default_rng(0).normal(size=(1, height, width, 2)).astype(np.float32)

    def bins(size):
        return [slice(i * size // grid, math.ceil((i + 1) * size / grid)) for i in range(grid)]

    expected = [maps[0, rows, columns].max((0, 1)) for rows in bins(height) for columns in bins(width)]
    np.testing.assert_array_equal(adaptive_max_pool(tf.constant(maps), grid)[0], expected)


def test_the_toy_encoder_finds_each_drawn_object():
    extractor = Extractor.for_data(
        Data(global_encoder=GLOBAL_ENCODERS.settings("toy"), local_encoder=LOCAL_ENCODERS.settings("toy", objects=6))
    )
    for number, result in enumerate(extractor.stream(map(scenes.draw, range(20)))):
        things = scenes.arrange(number)
        assert np.count_nonzero(result.regions["labels"]) == len(things)
        for thing in things:
            box = result.regions["boxes"][
                list(result.regions["labels"]).index(list(scenes.COLOURS).index(thing.colour) + 1)
            ]
            np.testing.assert_allclose(
                box * scenes.SIZE, [thing.left, thing.top, thing.left + thing.size, thing.top + thing.size], atol=4
            )


def test_the_pretrained_encoders_on_labelled_photographs(real_data):
    """DETR must find the large objects that COCO's labellers boxed, and ResNet's own classifier must see an animal."""
    try:
        weights = pretrained_weights(repositories.RESNET50)
        extractor = Extractor.for_data(Data())
    except DownloadError as error:
        pytest.skip(str(error))
    content = json.loads((real_data / "coco_tiny/annotations/instances_train2017.json").read_text())
    images = {image["id"]: image for image in content["images"]}
    large = sorted((a for a in content["annotations"] if a["category_id"] in range(16, 26)), key=lambda a: -a["area"])[
        :4
    ]
    paths = [real_data / "coco_tiny/train2017" / images[annotation["image_id"]]["file_name"] for annotation in large]
    for annotation, result in zip(large, extractor.stream(paths), strict=True):
        regions, (x, y, w, h) = result.regions, annotation["bbox"]
        assert regions["global_features"].shape == (49, 2048) and regions["local_features"].shape == (30, 256)
        same = regions["boxes"][(regions["labels"] == annotation["category_id"]) & (regions["scores"] > 0.5)]
        assert np.abs(same - np.array([x, y, x + w, y + h]) / np.tile(result.pixels.shape[1::-1], 2)).max(1).min() < 0.1
        likeliest = np.argsort(weights["fc.weight"] @ regions["global_features"].mean(0) + weights["fc.bias"])[-5:]
        assert min(likeliest) < 398  # ImageNet's animals.


@pytest.mark.real_weights
def test_dinov2_gives_the_outputs_of_transformers():
    """The figures are from `Dinov2Model` of transformers 5.27: two channels of each cell, and of the class token."""
    encoder = build_encoder(GLOBAL_ENCODERS.settings("dinov2", grid=2))
    pixels = np.sin(np.arange(56 * 56 * 3) * 0.37).reshape(1, 56, 56, 3).astype(np.float32)
    features = encoder.call(tf.constant(pixels))["features"][0].numpy()
    cells = [[0.0235, 2.2413], [-0.0871, 1.1484], [0.3582, 2.0638], [0.4144, 0.8587]]
    np.testing.assert_allclose(features[:, [0, 383, 384, 767]], [[*cell, 0.1388, 3.4575] for cell in cells], atol=3e-4)
    assert features.shape == encoder.feature_shape


@pytest.mark.parametrize(
    ("name", "grid", "size"),
    [("ResNet152", 7, (224, 400)), ("ResNet101", 14, (448, 448))],
)
@pytest.mark.exhaustive
def test_the_papers_resnets_from_a_local_file(tmp_path, name, grid, size):
    """With random weights, against the Keras model and its own preprocessing."""
    network = getattr(keras.applications, name)(include_top=False, weights=None)
    network.save_weights(tmp_path / "random.weights.h5")
    encoder = build_encoder(
        GLOBAL_ENCODERS.settings(name.lower(), weights=str(tmp_path / "random.weights.h5"), grid=grid)
    )
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    seen = pixels[:, 88:312] if name == "ResNet152" else pixels
    expected = network(
        keras.applications.resnet.preprocess_input(seen[None].astype(np.float32)), training=False
    ).numpy()
    features = encoder.call(encoder.preprocess(tf.constant(pixels))[None])["features"]
    np.testing.assert_allclose(features, expected.reshape(1, grid * grid, 2048), atol=1e-4 * expected.max())
    np.testing.assert_allclose(caffe(tf.constant([123.68, 116.779, 104.939])), [1, 0, 0], atol=1e-4)


def test_a_failed_download_names_the_alternatives(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(keras.applications, "ResNet152", offline)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "no such folder")
    with pytest.raises(UserError, match="weights=FILE.*resnet50"):
        build_encoder(GLOBAL_ENCODERS.settings("resnet152"))
    with pytest.raises(UserError, match="HIERATTN_MODELS=DIR"):
        build_encoder(LOCAL_ENCODERS.settings("detr"))


def test_bfloat16_is_in_the_identity_and_auto_follows_the_processor_or_an_earlier_run(monkeypatch):
    monkeypatch.delenv("HIERATTN_PRECISION")
    monkeypatch.setattr(settings, "uses_gpu", lambda: False)
    for present, chosen in ((False, "float32"), (True, "bfloat16")):
        monkeypatch.setattr(settings, "has_bfloat16", lambda present=present: present)
        data = settle_encoders(Data(precision="auto"))
        assert data.precision == chosen and (identities(data) == identities(Data())) != present
    assert settle_encoders(Data(precision="auto"), Data()).precision == "float32"
    assert identities(Data())["global"] == {"kind": "resnet50", "grid": 7}


ZEN_3 = ["avx2"]
ZEN_5 = [*ZEN_3, "avx512_vnni", "avx512_bf16"]
XEON = [*ZEN_5, "amx_bf16"]


@pytest.mark.parametrize(
    ("grid", "objects", "flags", "has_engine", "chosen"),
    [
        ("siglip", "none", ZEN_3, True, "int8"),
        ("dinov2", "none", ZEN_5, True, "int8"),
        ("siglip", "none", XEON, True, "bfloat16"),
        ("siglip", "none", ZEN_3, False, "float32"),
        ("siglip", "detr", ZEN_3, True, "int8"),
        ("resnet50", "detr", ZEN_5, True, "int8"),
        ("resnet50", "none", ZEN_3, True, "int8"),
        ("resnet152", "none", ZEN_3, True, "float32"),
        ("smolvlm-256m", "none", XEON, True, "int8"),
    ],
)
def test_auto_chooses_int8_only_where_it_is_quicker(grid, objects, flags, has_engine, chosen, monkeypatch):
    monkeypatch.delenv("HIERATTN_PRECISION")
    monkeypatch.setattr(settings, "uses_gpu", lambda: False)
    monkeypatch.setattr(processor, "processor_flags", lambda: flags)
    monkeypatch.setattr(settings.engine(), "is_preferred", lambda: has_engine)
    data = Data(
        precision="auto", global_encoder=GLOBAL_ENCODERS.settings(grid), local_encoder=LOCAL_ENCODERS.settings(objects)
    )
    assert settle_encoders(data).precision == chosen
    assert settle_encoders(data, Data()).precision == "float32"  # A run keeps what it began with.
    monkeypatch.setattr(processor, "processor_flags", list)
    assert (settle_encoders(data).precision == "int8") == (grid == "smolvlm-256m")


@pytest.mark.parametrize(("flags", "chosen"), [(ZEN_3, "int8"), (ZEN_5, "bfloat16")])
def test_an_encoder_that_lacks_int8_keeps_its_bfloat16(flags, chosen, monkeypatch):
    monkeypatch.delenv("HIERATTN_PRECISION")
    monkeypatch.setattr(settings, "uses_gpu", lambda: False)
    monkeypatch.setattr(processor, "processor_flags", lambda: flags)
    monkeypatch.setattr(settings.engine(), "is_preferred", lambda: True)
    objects = LOCAL_ENCODERS.settings("detr", preprocessing=1)
    assert settle_encoders(Data(precision="auto", local_encoder=objects)).precision == chosen


def test_an_int8_run_or_its_records_from_before_detr_had_int8_keep_their_float32_objects(tmp_path):
    def data(version=None, precision="int8", **others):
        objects = LOCAL_ENCODERS.settings("detr", size=320, preprocessing=version)
        grid = GLOBAL_ENCODERS.settings("siglip")
        return Data(precision=precision, global_encoder=grid, local_encoder=objects, **others)

    in_float32 = {"kind": "detr", "objects": 30, "size": 320}
    in_int8 = in_float32 | {"precision": "int8", "preprocessing": 2}
    assert identities(settle_encoders(data()))["local"] == in_int8
    assert identities(settle_encoders(data(precision="auto"), earlier=data(1)))["local"] == in_float32
    assert identities(settle_encoders(data(precision="float32")))["local"] == in_float32
    for objects in (in_float32, in_int8):
        encoders = {"global": {"kind": "siglip", "grid": 7, "precision": "int8"}, "local": objects}
        (tmp_path / "train.json").write_text(json.dumps({"encoders": encoders}))
        assert identities(settle_encoders(data(precision="auto", records=str(tmp_path)))) == encoders


@pytest.mark.parametrize(
    "kind", ["smolvlm", *(pytest.param(x, marks=pytest.mark.real_weights) for x in BFLOAT16_ENCODERS)]
)
def test_bfloat16_kernels_and_their_float32_stand_ins_stay_near_float32(kind, request):
    if kind == "smolvlm":
        request.getfixturevalue("tiny_model")
    spec = (
        LOCAL_ENCODERS.settings(kind, size=96, objects=100)
        if kind == "detr"
        else GLOBAL_ENCODERS.settings(kind, grid=2)
    )
    found = []
    for precision in (Precision(), Precision(True, "float32"), Precision(True, "bfloat16")):
        encoder = build_encoder(spec, precision)
        features = encoder.call(encoder.preprocess(tf.constant(np.asarray(scenes.draw(0))))[None])["features"]
        found.append(features.numpy()[0].mean(0))  # DETR's objects may change places.
    errors = [np.linalg.norm(x - found[0]) / np.linalg.norm(found[0]) for x in found[1:]]
    assert all(1e-5 < error < 0.1 for error in errors), errors
