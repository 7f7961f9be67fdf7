"""The two ways to run an encoder on pictures: with TensorFlow, and with the engine."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hierattn.console import say
from hierattn.engine.cache import CannotConvert, cached_network
from hierattn.engine.graph import Graph
from hierattn.images.calibration import calibration_pictures
from hierattn.images.resizing import Squeeze

if TYPE_CHECKING:
    from hierattn.models.encoder import Encoder

Outputs = dict[str, np.ndarray]


class Runner(Protocol):
    feature_shape: tuple[int, int]
    #: A JPEG may be decoded at a reduced size, down to this many pixels on a side. None asks for all its pixels.
    enough: int | None

    def prepare(self, pixels: np.ndarray) -> Any:
        """One picture as the network's input. Several threads call this at once."""

    def infer(self, inputs: Sequence[Any]) -> Iterator[Outputs]: ...


class KerasRunner:
    enough: int | None = None

    def __init__(self, encoder: "Encoder", batch_size: int) -> None:
        import tensorflow as tf

        self.encoder, self.feature_shape = encoder, encoder.feature_shape
        self.batch_size = batch_size if encoder.batched else 1
        picture = tf.TensorSpec([None, None, 3], tf.uint8)
        self.preprocess = tf.function(encoder.preprocess).get_concrete_function(picture)
        signature = tf.TensorSpec([None if encoder.any_batch else self.batch_size, *self.preprocess.output_shapes])
        if encoder.traces_itself:
            self.network = encoder.call
        else:
            self.network = tf.function(encoder.call, autograph=not encoder.any_batch).get_concrete_function(signature)

    def prepare(self, pixels: np.ndarray) -> Any:
        import tensorflow as tf

        try:
            return self.preprocess(tf.constant(pixels))
        except tf.errors.ResourceExhaustedError:
            raise MemoryError from None

    def infer(self, inputs: Sequence[Any]) -> Iterator[Outputs]:
        import tensorflow as tf

        for start in range(0, len(inputs), self.batch_size):
            group = list(inputs[start : start + self.batch_size])
            padding = [] if self.encoder.any_batch else group[-1:] * (self.batch_size - len(group))
            arrays = {name: value.numpy() for name, value in self.network(tf.stack(group + padding)).items()}
            for row in range(len(group)):
                yield {name: value[row] for name, value in arrays.items()}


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


def open_runner(
    identity: dict[str, Any], precision: str, build: Callable[[str], "Encoder"], tries_engine: bool, batch_size: int
) -> Runner:
    """`build` makes the Keras encoder at a precision. It runs on TensorFlow if the engine cannot convert it."""
    if tries_engine:
        try:
            return EngineRunner(identity, precision, lambda: build("float32"))
        except CannotConvert as error:
            if precision == "int8":
                raise
            say(f"An encoder runs on TensorFlow, since {error}.")
    return KerasRunner(build(precision), batch_size)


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
