"""Keeps only a share of what a phase has learnt, by moving the weights back towards where it began.

A pretrained model soon learns a few examples by heart. The weights on the way back keep its style and lose that.
"""

import contextlib
from collections.abc import Callable, Iterator

import keras

from hierattn.config.phases import CaptionerPhase
from hierattn.models.weights import arrays, assign
from hierattn.runs.arrays import Arrays
from hierattn.training.job import Job, PhaseStep

STRENGTHS = (1.0, 0.75, 0.5, 0.25, 0.1)


@contextlib.contextmanager
def shrunk(model: keras.Model, start: Arrays, strength: float) -> Iterator[None]:
    """A strength of 1 is the model as trained, and 0 would be `start`."""
    trained = arrays(model)
    try:
        assign(model, {name: x - (1 - strength) * (x - start[name]) for name, x in trained.items()})
        yield
    finally:
        assign(model, trained)


def best_strength(model: keras.Model, start: Arrays, loss: Callable[[], float]) -> float:
    """Lowers the strength for as long as the loss falls. On a few dozen images, the loss is far steadier than CIDEr.

    It is 0 if the model was better before the phase, so the loss of what is kept is never above that.
    """

    def loss_at(strength: float) -> float:
        with shrunk(model, start, strength):
            return loss()

    best, lowest = STRENGTHS[0], float("inf")
    for strength in STRENGTHS:
        if (found := loss_at(strength)) >= lowest:
            break
        best, lowest = strength, found
    return 0.0 if loss_at(0.0) < lowest else best


class Shrinking(PhaseStep):
    def weights_to_keep(
        self, job: Job, phase: CaptionerPhase, start: Arrays, metrics: dict[str, float]
    ) -> contextlib.AbstractContextManager[None]:
        if not phase.shrink:
            return contextlib.nullcontext()
        model = job.validation.captioner.model
        metrics["strength"] = best_strength(model, start, lambda: job.validation.loss()["cross_entropy"])
        return shrunk(model, start, metrics["strength"])
