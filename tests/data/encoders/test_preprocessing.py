import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from commands import load_config

from hierattn.config.encoders import GLOBAL_ENCODERS
from hierattn.config.schema import Data
from hierattn.data.encoders import applications
from hierattn.data.encoders.build import build_encoder
from hierattn.data.encoders.identity import identities
from hierattn.data.encoders.settings import settle_encoders
from hierattn.plots.views import grid_view
from hierattn.runs import migrate
from hierattn.system.errors import UserError

RELEASED = {"kind": "resnet152", "grid": 7}


@pytest.mark.parametrize(("version", "square"), [(1, (16, 240, 88, 312)), (2, (0, 256, 72, 328))])
def test_resnet152_sees_the_square_that_the_pictures_draw(monkeypatch, version, square):
    monkeypatch.setattr(applications, "load_application", lambda *_: keras.layers.Activation("linear"))
    data = Data(global_encoder=GLOBAL_ENCODERS.settings("resnet152", preprocessing=version))
    pixels = np.random.default_rng(0).integers(0, 256, (256, 400, 3), np.uint8)
    top, bottom, left, right = square
    expected = applications.caffe(tf.image.resize(pixels[top:bottom, left:right], (224, 224), antialias=True))
    np.testing.assert_allclose(build_encoder(data.global_encoder).preprocess(tf.constant(pixels)), expected, atol=1e-4)
    assert grid_view(identities(data), pixels) == pytest.approx([left / 400, top / 256, right / 400, bottom / 256])


def test_new_runs_take_the_newest_and_old_runs_and_records_keep_theirs(tmp_path):
    def identity(*settings, data="coco"):
        return identities(load_config("hier_mle", data, str(tmp_path), settings).data)["global"]

    assert identity() == RELEASED | {"preprocessing": 2}
    assert identity("data.global_encoder.kind=resnet152", data="flickr8k") == identity()
    assert identity("data.global_encoder.preprocessing=1") == RELEASED
    assert identity("data.global_encoder.kind=resnet50") == {"kind": "resnet50", "grid": 7}
    with pytest.raises(UserError, match="resnet152 has no preprocessing 3"):
        identity("data.global_encoder.preprocessing=3")

    (tmp_path / "manifest.json").write_text(json.dumps({"encoders": {"global": RELEASED}}))
    assert identity(f"data.records={tmp_path}") == RELEASED
    old, unset = (
        Data(global_encoder=GLOBAL_ENCODERS.settings(**RELEASED, preprocessing=1)),
        GLOBAL_ENCODERS.settings("resnet152", preprocessing=None),
    )
    assert (
        identities(old)["global"] == RELEASED
        and settle_encoders(Data(global_encoder=unset), old).global_encoder.preprocessing == 1
    )
    stored = migrate.upgrade({"format_version": 1, "config": {"data": {"global_encoder": RELEASED}}})
    assert stored["config"]["data"]["global_encoder"]["preprocessing"] == 1
