"""The figures are from `SiglipVisionModel` of transformers 5.27: the first and last channel of each cell's
standardised mean, and of the standardised `pooler_output`."""

import numpy as np
import pytest
import tensorflow as tf
import tiny_siglip
from safetensors.numpy import save_file

from hierattn.config.encoders import GLOBAL_ENCODERS
from hierattn.config.schema import Data
from hierattn.data.datasets import scenes
from hierattn.data.encoders.build import build_encoder
from hierattn.data.encoders.extractor import Extractor
from hierattn.system.errors import UserError

EXPECTED = {
    "tiny": [[-0.0058, 0.0328], [0.4716, 1.2144], [-0.2077, 1.0768], [0.1152, 0.36], [2.0991, 0.8159]],
    "real": [[-0.5948, -0.2897], [-0.7954, -0.2276], [-0.4895, -0.4202], [-0.6463, -0.3282], [-0.3228, -0.688]],
}


@pytest.fixture
def tiny(tmp_path):
    save_file(tiny_siglip.vision_weights(), tmp_path / "tiny.safetensors")
    return str(tmp_path / "tiny.safetensors")


@pytest.mark.parametrize("size", ["tiny", pytest.param("real", marks=pytest.mark.real_weights)])
def test_it_gives_the_outputs_of_transformers(size, tiny):
    encoder = build_encoder(GLOBAL_ENCODERS.settings("siglip", weights=tiny if size == "tiny" else None, grid=2))
    pixels = np.sin(np.arange(encoder.size**2 * 3) * 0.37).reshape(encoder.size, encoder.size, 3).astype(np.float32)
    features = encoder.call(tf.constant([-pixels, pixels]))["features"][1].numpy()
    *cells, whole = EXPECTED[size]
    ends = [0, encoder.units - 1, encoder.units, -1]
    np.testing.assert_allclose(features[:, ends], [cell + whole for cell in cells], atol=2e-4)
    assert features.shape == encoder.feature_shape


def test_a_pictures_features_do_not_depend_on_its_batch(tiny):
    extractor = Extractor.for_data(
        Data(global_encoder=GLOBAL_ENCODERS.settings("siglip", weights=tiny, grid=4)), ["global"]
    )
    together = [result.regions["global_features"] for result in extractor.stream(map(scenes.draw, range(3)))]
    (alone,) = extractor.stream([scenes.draw(2)])
    np.testing.assert_allclose(together[2], alone.regions["global_features"], atol=1e-4)
    assert np.abs(together[0] - together[2]).max() > 0.01


def test_a_grid_that_would_split_patches_is_refused(tiny):
    with pytest.raises(UserError, match="grid must divide 4"):
        build_encoder(GLOBAL_ENCODERS.settings("siglip", weights=tiny, grid=3))
