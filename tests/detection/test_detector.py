import importlib.util
import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from commands import SMALL, brief, here, load_config, refusal, stop_at
from PIL import Image

import hierattn
from hierattn.config.encoders import LOCAL_ENCODERS
from hierattn.config.loading import Request
from hierattn.config.schema import Data, Detector
from hierattn.data.datasets import scenes
from hierattn.data.datasets.sources import read_source
from hierattn.runs.arrays import load_arrays
from hierattn.runs.configuring import resolve_detector
from hierattn.runs.detector import DetectorRun
from hierattn.system.errors import UserError

SCENES = load_config(None, settings=["data.scenes=60"]).data
needs_packages = pytest.mark.skipif(
    not importlib.util.find_spec("tensorflow_addons"), reason="detector training needs Python 3.11 or older"
)


def test_without_the_packages_it_says_which_python_to_use(monkeypatch, capsys):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "Python 3.11" in refusal(capsys, "train_detector", "faster_rcnn")


@pytest.mark.slow
@needs_packages
def test_decoupled_decay_shrinks_weights_as_the_papers_l2_term_would():
    import tensorflow_addons as tfa

    from hierattn.detection.stages import decoupled_decay

    ours, theirs, velocity = tf.Variable(1.0, dtype=tf.float64), 1.0, 0.0
    optimizer = tfa.optimizers.SGDW(decoupled_decay(1e-3, Detector()), 1e-3, 0.9)

    @tf.function
    def step():
        optimizer.apply_gradients([(tf.zeros_like(ours), ours)])

    for _ in range(1000):
        step()
        velocity = 0.9 * velocity - 1e-3 * 5e-4 * theirs
        theirs += velocity
    assert 1 - ours.numpy() == pytest.approx(1 - theirs, rel=0.02)


@pytest.mark.slow
@needs_packages
def test_boxes_follow_the_caption_splits_and_the_flips():
    from hierattn.data.datasets.boxes import read_boxes
    from hierattn.detection.batches import batches, pictures
    from hierattn.detection.evaluation import average_precision

    data = load_config(None, settings=["data.scenes=60"]).data
    annotated = read_boxes(data, read_source(data), None)
    assert {s: [i.path for i in found] for s, found in annotated.splits.items()} == {
        s: [p.path for p in found] for s, found in read_source(data).splits.items()
    }
    read, count = pictures(annotated.splits["train"][:1], list(annotated.categories), 64, flip_seed=1)
    batch = next(iter(batches(read, count, Detector(size=64, batch_size=16), 0, 0)))
    assert len({image.tobytes() for image in batch["images"].numpy()}) == 2
    for image, boxes in zip(batch["images"].numpy(), batch["boxes"].numpy(), strict=True):
        for top, left, bottom, right in boxes[boxes[:, 0] >= 0]:
            assert np.ptp(image[int(top + bottom) // 2, int(left + right) // 2]) > 100
    truth = [{"image_id": 0, "category_id": category, "bbox": [0, 0, 10, 10]} for category in (9, 2)]
    names = {9: "dog", 2: "cat", 5: "absent"}
    scores = average_precision(truth, [truth[0] | {"score": 1, "bbox": [0, 0, 10, 7.2]}], 1, names)
    assert scores.pop("ap50_by_class") == pytest.approx({"dog": 1, "cat": 0})
    assert scores == pytest.approx({"ap": 0.25, "ap50": 0.5})
    nothing = {"ap": 0, "ap50": 0, "ap50_by_class": {"a (2)": 0, "a (9)": 0}}
    assert average_precision(truth, [], 1, {9: "a", 2: "a"}) == nothing


@needs_packages
def test_cached_maps_are_the_backbones_and_only_lost_ones_are_made_again(tmp_path, monkeypatch, capsys):
    from hierattn.data.datasets.boxes import read_boxes
    from hierattn.detection import batches
    from hierattn.detection.faster_rcnn import small

    monkeypatch.setattr(batches, "CHUNK", 2)
    annotated, backbone = read_boxes(SCENES, read_source(SCENES), None), small()[0]
    read, count = batches.pictures(annotated.splits["train"][:5], list(annotated.categories), 64, None)
    batches.cached_maps(read, count, backbone, tmp_path)
    (tmp_path / "1.safetensors").write_bytes((tmp_path / "1.safetensors").read_bytes()[:-8] + b"damaged!")
    cached = batches.cached_maps(read, count, backbone, tmp_path)
    assert "maps of 2 images" in capsys.readouterr().err
    ours, plain = (next(iter(batches.batches(x, count, Detector(batch_size=7), 0, 3))) for x in (cached, read))
    np.testing.assert_allclose(ours.pop("maps"), backbone(plain.pop("images")), rtol=1e-3, atol=1e-4)
    tf.nest.map_structure(np.testing.assert_array_equal, ours, plain)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("seed=0", "torchvision"),
        ("detector.weights=vgg16.safetensors", "torchvision"),
        ("detector.weights=vgg16.h5", "caffe"),
    ],
)
def test_the_normalization_follows_the_weights_and_version_1_without_one_is_caffes(tmp_path, setting, expected):
    run, config = DetectorRun(tmp_path), resolve_detector(Request("faster_rcnn_small", "coco", "coco", [setting]))
    run.save(config, {}, "")
    stored = json.loads((tmp_path / "detector.json").read_text())
    assert stored.pop("normalization") == run.normalization(config) == expected
    (tmp_path / "detector.json").write_text(json.dumps(stored | {"format_version": 1}))
    assert run.normalization(config) == "caffe"


@needs_packages
@pytest.mark.exhaustive
def test_a_frozen_vgg16_from_an_h5_file_resumes_and_keeps_its_convolutions(tmp_path, monkeypatch):
    import keras

    from hierattn.data.encoders.detector_safety import refuse_unsafe_detector

    whole, out = keras.applications.VGG16(weights=None), tmp_path / "run"
    whole.save_weights(tmp_path / "vgg16.h5")
    sizes = "{backbone: vgg16, pretrained: true, steps: 1, head_steps: 2, size: 64, validations: 0, batch_size: 1}"
    settings = ["data.scenes=10", f"detector={sizes}", f"detector.weights={tmp_path / 'vgg16.h5'}"]
    command = ["train_detector", "faster_rcnn_small", "--out", out, "--set", *settings]
    stop_at(monkeypatch, "detector", 2)
    assert here(*command) != 0 and (out / "cached_maps").is_dir()
    stopped = {x.shape: x for k, x in load_arrays(out / "checkpoint.safetensors")[0].items() if "weights/" in k}
    assert here(*command) == 0 and not (out / "cached_maps").exists()
    refuse_unsafe_detector(Data(local_encoder=LOCAL_ENCODERS.settings("detector", weights=str(out))))
    final = {tuple(x.shape): x.numpy() for x in tf.saved_model.load(str(out / "saved_model")).weights}
    np.testing.assert_array_equal(final[3, 3, 3, 64], whole.get_weights()[0])
    fc6, fc7 = (25088, 4096), (4096, 4096)
    assert np.array_equal(final[fc6], stopped[fc6]) and not np.array_equal(final[fc7], stopped[fc7])


@needs_packages
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"categories"', '"classes"', "the top level lacks 'categories'"),
        ('"file_name"', '"file"', "image 1 lacks 'file_name'"),
        ('"a.jpg"', "null", "image 1 has a null"),
        ('"name"', '"label"', "category 1 lacks 'name'"),
        ('"image_id": 7', '"image_id": 8', "in annotation 1, image_id 8 is not among the images"),
        ("[1, 2, 3, 4]", "[1, 2, NaN, 4]", "in annotation 1, bbox must be"),
    ],
)
def test_a_damaged_box_file_is_refused_with_the_place_and_the_cause(tmp_path, old, new, cause):
    from hierattn.data.datasets.boxes import read_boxes

    content = {
        "categories": [{"id": 1, "name": "dog"}],
        "images": [{"id": 7, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 7, "category_id": 1, "bbox": [1, 2, 3, 4]}],
    }
    (path := tmp_path / "boxes.json").write_text(json.dumps(content).replace(old, new))
    with pytest.raises(UserError, match=cause):
        read_boxes(SCENES, read_source(SCENES), str(path))


@needs_packages
@pytest.mark.slow
@pytest.mark.optimized
def test_from_a_detector_to_an_exported_captioner(tmp_path):
    detector = tmp_path / "detector"
    settings = [
        "data.scenes=60",
        "detector.steps=150",
        "detector.validations=1",
        "detector.score_threshold=0.1",
    ]
    command = ["train_detector", "faster_rcnn", "--out", detector, "--set", *settings]
    assert here(*command) == 0
    scores = json.loads((detector / "metrics.json").read_text())
    assert list(scores) == ["ap", "ap50", "ap50_by_class"] and 0.05 < scores["ap50"] <= 1
    assert np.mean(list(scores["ap50_by_class"].values())) == pytest.approx(scores["ap50"])

    encoder = ["data.local_encoder.kind=detector", f"data.local_encoder.weights={detector}"]
    script = "import sys; sys.modules.update(official=None, keras_cv=None, tensorflow_addons=None)\n"
    script += "from hierattn.cli.main import main; sys.exit(main())"
    subprocess.run(
        [sys.executable, "-c", script, "prepare", "--set", *SMALL, *encoder],
        check=True,
        cwd=hierattn.__path__[0] + "/..",
    )
    assert here("train", "local_mle", "--out", tmp_path / "run", "--set", *SMALL, *brief(mle=2), *encoder) == 0
    captioner = hierattn.Captioner.load(tmp_path / "run")
    assert np.isfinite(captioner.describe(Image.new("RGB", (50, 80), "white")).local_attention).all()
    scenes.draw(0).save(tmp_path / "a.png")
    assert here("export", tmp_path / "run") == 0
    exported = tf.saved_model.load(str(tmp_path / "run/export"))
    found = exported.signatures["serving_default"](tf.constant([(tmp_path / "a.png").read_bytes()]))
    np.testing.assert_allclose(found["boxes"][0], captioner.describe(tmp_path / "a.png").boxes, atol=1e-4)
