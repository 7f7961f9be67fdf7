import numpy as np
import pytest
import tensorflow as tf

from hierattn.config.encoders import LOCAL_ENCODERS
from hierattn.config.schema import Data, Detector
from hierattn.data.datasets import scenes
from hierattn.data.encoders import vgg, winograd
from hierattn.data.encoders.extractor import Extractor
from hierattn.data.encoders.identity import identities
from hierattn.models.encoder import Encoder, standardize
from hierattn.system.errors import UserError
from hierattn.system.hub import pretrained_weights

#: Outputs of timm 1.0.32's `vgg16.tv_in1k` on `PATTERN`, by their flat place, with channels last.
TIMM = {
    "conv5_3": {2: 0.70972, 14433: 0.22721, 40614: 0.51547, 65625: 2.04514, 82417: 1.77526, 100350: 0.97262},
    "fc6": {0: 0.82746, 770: 3.67557, 1628: 2.50359, 2522: 0.87161, 3344: 1.71786, 4093: 0.59049},
    "fc7": {0: 0.81403, 952: 0.65985, 1681: 0.6244, 2451: 0.75928, 3288: 0.33376, 4089: 0.5265},
}
Y, X = np.mgrid[:224, :224]
PATTERN = np.stack([127 + 120 * np.sin(X * Y / k + X / 9) for k in (300, 700, 1100)], -1).astype(np.float32)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (4, 8), (7, 5), (13, 18)])
def test_winograd_gives_the_convolution(height, width):
    random = np.random.default_rng(height)
    x, kernel = (random.normal(size=shape).astype(np.float32) for shape in ([2, height, width, 5], [3, 3, 5, 3]))
    found = winograd.convolve(tf.constant(x), winograd.transform(kernel))
    np.testing.assert_allclose(found, tf.nn.conv2d(x, kernel, 1, "SAME"), atol=1e-4)


def test_roi_pooling_takes_the_larger_of_each_bins_samples():
    rows, columns = np.mgrid[:10, :20] + 0.5  # Each cell holds the place of its own centre.
    maps = np.stack([columns, -rows], -1)[None].astype(np.float32)
    pooled = vgg.roi_pool(tf.constant(maps), tf.constant([[[3.0, 1.0, 17.0, 8.0]]])).numpy().reshape(7, 7, 2)
    np.testing.assert_allclose(pooled[..., 0], np.tile(4.5 + 2 * np.arange(7), (7, 1)), atol=1e-5)
    np.testing.assert_allclose(pooled[..., 1].T, np.tile(-1.25 - np.arange(7), (7, 1)), atol=1e-5)


class WholePicture(Encoder):
    size, objects = 224, 1

    def call(self, images):
        return {"boxes": tf.tile([[[0.0, 0.0, 1.0, 1.0]]], [tf.shape(images)[0], 1, 1])}


def test_fc6_of_the_whole_picture_is_the_classifiers_own():
    """A narrow VGG with random weights, against NumPy in timm's layout."""
    random, weights, widths = np.random.default_rng(0), {}, [3, *[4] * 10, 128, 6, 5]
    shapes = {f"features.{n}": (widths[i + 1], widths[i], 3, 3) for i, n in enumerate(vgg.CONVOLUTIONS)}
    for name, shape in (shapes | {"pre_logits.fc1": (9, 5, 7, 7), "pre_logits.fc2": (9, 9, 1, 1)}).items():
        weights[f"{name}.weight"] = random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape).astype(np.float32)
        weights[f"{name}.bias"] = random.uniform(0, 0.2, shape[0]).astype(np.float32)
    pixels = standardize(tf.constant(PATTERN))
    x = pixels.numpy().transpose(2, 0, 1)
    for number in vgg.CONVOLUTIONS:
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
        x = np.einsum("chwij,ocij->ohw", windows, weights[f"features.{number}.weight"], optimize=True)
        x = np.maximum(x + weights[f"features.{number}.bias"][:, None, None], 0)
        if number in (2, 7, 14, 21, 28):
            x = x.reshape(len(x), x.shape[1] // 2, 2, -1, 2).max((2, 4))
    expected = np.maximum(np.tensordot(weights["pre_logits.fc1.weight"], x, 3) + weights["pre_logits.fc1.bias"], 0)
    encoder = vgg.Fc6(vgg.keras_layers(weights), WholePicture())
    traced = tf.function(encoder.call, autograph=False).get_concrete_function(tf.TensorSpec([None, 224, 224, 3]))
    assert expected.any()
    np.testing.assert_allclose(traced(tf.stack([-pixels, pixels]))["features"][1, 0], expected, atol=1e-4)


def test_fc6_has_its_own_identity_and_takes_no_single_file():
    assert identities(Data(local_encoder=LOCAL_ENCODERS.settings("fc6")))["local"] == {
        "kind": "fc6",
        "objects": 30,
        "size": 384,
    }
    with pytest.raises(UserError, match="HIERATTN_MODELS"):
        identities(Data(local_encoder=LOCAL_ENCODERS.settings("fc6", weights="vgg.safetensors")))


def assert_as_timm(**found):
    for name, values in found.items():
        np.testing.assert_allclose(np.ravel(values)[list(TIMM[name])], list(TIMM[name].values()), atol=1e-4)


@pytest.mark.real_weights
@pytest.mark.parametrize("frozen", [False, True])
def test_the_detector_starts_with_the_outputs_of_timm(frozen):
    pytest.importorskip("official")
    from hierattn.detection.faster_rcnn import vgg16

    backbone, (fc6, fc7) = vgg16(Detector(freeze_convolutions=frozen), True, "torchvision")
    maps = backbone(PATTERN[None])
    vector = fc6(tf.reshape(tf.nn.max_pool2d(maps, 2, 2, "VALID"), [1, -1]))
    assert_as_timm(conv5_3=maps, fc6=vector, fc7=fc7(vector))


@pytest.mark.real_weights
def test_fc6_gives_the_outputs_of_timm_in_the_boxes_of_detr():
    whole = vgg.Fc6(vgg.keras_layers(pretrained_weights(vgg.REPOSITORY)), WholePicture())
    assert_as_timm(fc6=whole.call(standardize(tf.constant(PATTERN[None])))["features"])
    ours, detr = (
        next(
            Extractor.for_data(Data(local_encoder=LOCAL_ENCODERS.settings(kind, size=128)), ["local"]).stream(
                [scenes.draw(0)]
            )
        ).regions
        for kind in ("fc6", "detr")
    )
    assert ours["local_features"].shape == (30, 4096)
    np.testing.assert_array_equal(ours["boxes"], detr["boxes"])
