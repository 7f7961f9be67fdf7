"""The state of a phase in progress."""

import dataclasses
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tensorflow as tf

from hierattn.runs.arrays import load_arrays, save_arrays
from hierattn.system.errors import UserError

#: Saving takes at most about this share of the time, however short the interval asked for.
SAVING_SHARE = 0.03


@dataclass
class Progress:
    """How far a phase has come. With the weights and Adam's slots, it is all that the next step depends on."""

    step: int = 0
    seconds: float = 0.0
    seconds_waiting: float = 0.0  # The seconds spent waiting for tf.data.
    best: dict[str, float] | None = None
    recent: list[dict[str, float]] = field(default_factory=list)  # Steps not yet averaged into `training`.
    training: list[dict[str, float]] = field(default_factory=list)
    validation: list[dict[str, float]] = field(default_factory=list)

    def result(self) -> dict[str, Any]:
        return {key: value for key, value in dataclasses.asdict(self).items() if key != "recent"}


class Checkpoint:
    """A phase's checkpoint. It is one file, which each save replaces atomically."""

    def __init__(self, path: Path, groups: Mapping[str, Mapping[str, tf.Variable]], interval: float) -> None:
        self.path, self.interval = path, interval
        self.variables = {f"{group}/{name}": v for group, named in groups.items() for name, v in named.items()}
        self.due = time.monotonic() + interval

    def restore(self) -> Progress:
        if not self.path.exists():
            return Progress()
        arrays, note = load_arrays(self.path)
        for name, variable in self.variables.items():
            if name not in arrays or arrays[name].size != variable.shape.num_elements():
                raise UserError(f"{self.path} does not fit the model as it is now, starting with {name}")
            variable.assign(arrays[name].reshape(variable.shape))
        return Progress(**json.loads(note))

    def is_due(self) -> bool:
        return time.monotonic() >= self.due

    def save(self, progress: Progress) -> None:
        began = time.monotonic()
        arrays = {name: variable.numpy() for name, variable in self.variables.items()}
        save_arrays(self.path, arrays, json.dumps(dataclasses.asdict(progress)))
        now = time.monotonic()
        self.due = now + (self.interval and max(self.interval, (now - began) / SAVING_SHARE))
