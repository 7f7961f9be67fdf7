"""OpenVINO as the library's `Engine`, which runs its encoders."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hierattn.app.engine import library
from hierattn.app.engine.cache import CannotConvert, cached_network
from hierattn.app.engine.calibration import calibration_pictures
from hierattn.data.encoders.runners import Engine, Outputs, Runner
from hierattn.data.images.resizing import Squeeze
from hierattn.models.graph import Graph, Runnable
from hierattn.system.console import say

if TYPE_CHECKING:
    from hierattn.models.encoder import Encoder


class EngineRunner:
    def __init__(self, identity: dict[str, Any], precision: str, build: Callable[[], "Encoder"]) -> None:
        """`build` makes the float32 Keras encoder, and is called only if the cache lacks its network."""
        self.network = cached_network(f"the {identity['kind']} encoder", identity, precision, lambda: trace(build()))
        about, self.precision = self.network.about, precision
        self.squeeze, self.feature_shape = Squeeze(**about["squeeze"]), tuple(about["feature_shape"])
        # Runs in the other precisions were trained on whole pictures, and must go on seeing the same.
        self.enough = 2 * self.squeeze.size if precision == "int8" else None

    def prepare(self, pixels: np.ndarray) -> np.ndarray:
        return self.squeeze(pixels, exact=self.precision == "float32")[None]

    def infer(self, inputs: Sequence[np.ndarray]) -> Iterator[Outputs]:
        for outputs in self.network.each(inputs):
            yield {name: value[0] for name, value in zip(self.network.about["outputs"], outputs, strict=True)}


class OpenVino(Engine):
    def is_installed(self) -> bool:
        return library.is_installed()

    def is_preferred(self) -> bool:
        return library.is_preferred()

    def has_bfloat16(self) -> bool:
        return self.is_installed() and "BF16" in library.core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")

    def open_encoder(self, identity: dict[str, Any], precision: str, build: Callable[[], "Encoder"]) -> Runner | None:
        try:
            return EngineRunner(identity, precision, build)
        except CannotConvert as error:
            if precision == "int8":
                raise
            say(f"An encoder runs on TensorFlow, since {error}.")
            return None

    def open_graph(self, name: str, identity: Any, precision: str, trace: Callable[[], Graph]) -> Runnable | None:
        try:
            return cached_network(name, identity, precision, trace)
        except CannotConvert as error:
            say(f"{name} runs on TensorFlow, since {error}.")
            return None


OPENVINO = OpenVino()


def trace(encoder: "Encoder") -> Graph:
    """The encoder's `call` on one picture."""
    import tensorflow as tf

    squeeze = encoder.squeeze
    names: list[str] = []
    assert squeeze is not None

    def flat(images: tf.Tensor) -> list[tf.Tensor]:
        outputs = encoder.call(images)
        names[:] = outputs
        return list(outputs.values())

    picture = tf.TensorSpec([1, squeeze.size, squeeze.size, 3])
    function = tf.function(flat, autograph=False).get_concrete_function(picture)
    about = {"outputs": names, "squeeze": dataclasses.asdict(squeeze), "feature_shape": list(encoder.feature_shape)}
    examples = [squeeze(pixels)[None] for pixels in calibration_pictures()]
    return Graph(function, examples[-1:], about, examples, encoder)
