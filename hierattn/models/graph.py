"""What both TensorFlow and the engine can run: a function from a list of arrays to a list of arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True)
class Graph:
    """A traced function of a Keras model."""

    function: Any  # A concrete function, whose inputs and outputs are flat lists.
    #: Inputs on which a converted network must give the function's own results.
    probe: Sequence[np.ndarray]
    #: What a caller must know to use it, as JSON. The engine stores this, so that callers need no Keras model.
    about: dict[str, Any] = field(default_factory=dict)
    #: With these inputs, int8 calibrates the activations and quantises them. Without any, it quantises only weights.
    examples: Sequence[np.ndarray] = ()
    #: The model that owns the function's variables, which must outlive it.
    model: Any = None

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return [output.numpy() for output in self.function(*inputs)]

    def type_of_input(self, number: int) -> Any:
        return self.function.structured_input_signature[0][number].dtype.as_numpy_dtype


@dataclass(frozen=True)
class Part:
    """A piece of a larger graph. The names of its inputs and outputs say how it joins the other pieces."""

    graph: Graph
    inputs: Sequence[str]
    outputs: Sequence[str]


@dataclass(frozen=True)
class GraphInParts:
    """A graph whose weights are too large to hold at once in float32. A part is valid only until the next is made."""

    parts: Iterable[Part]
    inputs: Sequence[str]
    outputs: Sequence[str]
    about: dict[str, Any]


class Runnable(Protocol):
    """A `Graph`, or the engine's `EngineNetwork` that was converted from one."""

    @property
    def about(self) -> dict[str, Any]: ...

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]: ...

    def type_of_input(self, number: int) -> Any: ...
