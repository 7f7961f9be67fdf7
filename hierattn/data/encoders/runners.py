"""Runs an encoder on pictures: with TensorFlow, or with an engine that the application gives."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hierattn.models.graph import Graph, Runnable
from hierattn.system import seams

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


class Engine:
    """Runs networks faster than TensorFlow. This class stands for having none, and the application gives OpenVINO."""

    def is_installed(self) -> bool:
        return False

    def is_preferred(self) -> bool:
        return False

    def open_encoder(self, identity: dict[str, Any], precision: str, build: Callable[[], "Encoder"]) -> Runner | None:
        """`build` makes the float32 Keras encoder. None leaves the encoder to TensorFlow."""
        return None

    def open_graph(self, name: str, identity: Any, precision: str, trace: Callable[[], Graph]) -> Runnable | None:
        return None


def engine() -> Engine:
    return seams.engine.get(Engine())


def open_runner(
    identity: dict[str, Any], precision: str, build: Callable[[str], "Encoder"], tries_engine: bool, batch_size: int
) -> Runner:
    """`build` makes the Keras encoder at a precision."""
    runner = engine().open_encoder(identity, precision, lambda: build("float32")) if tries_engine else None
    return runner or KerasRunner(build(precision), batch_size)
