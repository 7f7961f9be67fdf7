"""How a row's last phase went: the statistics that explain its score."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hierattn.config.schema import ADVERSARIAL
from hierattn.metrics import bootstrap
from hierattn.runs.run import Run

HEADER = (
    "Last phase, first seed",
    "Validation CIDEr: before, best, last",
    "Words: before, last",
    "Reward: first and last tenth",
    "D's accuracy",
    "D on real, generated, mismatched",
    "The same on training images, last tenth",
    "Gradient norm: mean, deviation",
)
SCORES = {kind: f"discriminator_score_{kind}" for kind in ("real", "generated", "mismatched")}


def resampled_gradients(run: Run) -> dict[str, np.ndarray]:
    """The mean and deviation of the gradient's norm over the last phase, resampling its logged spans of steps."""
    points = run.result(list(run.config.phases)[-1])["training"]
    steps, means, deviations = (
        np.array([point[name] for point in points]) for name in ("step", "gradient_norm", "gradient_norm_deviation")
    )
    weights = bootstrap.resampling(len(points)) * np.diff(steps, prepend=0)
    mean, square = (weights @ x / weights.sum(1) for x in (means, means**2 + deviations**2))
    return {"gradient_norm": mean, "gradient_norm_deviation": np.sqrt(np.maximum(square - mean**2, 0))}


def last_phase(run: Run) -> dict[str, Any] | None:
    """None for a run that ends with maximum likelihood."""
    *earlier, last = (name for name, phase in run.config.phases.items() if phase.trains_captioner)
    if not earlier or run.config.phases[last].objective not in ADVERSARIAL:
        return None
    before, result = run.result(earlier[-1])["best"], run.result(last)
    end, rewards = result["validation"][-1], [point["reward"] for point in result["training"]]
    tenth = max(1, len(rewards) // 10)
    closing = result["training"][-tenth:]
    return {
        "validation_cider": [before["cider"], result["best"]["cider"], end["cider"]],
        "length": [before["mean_length"], end["mean_length"]],
        "reward": [float(np.mean(rewards[:tenth])), float(np.mean(rewards[-tenth:]))],
        "discriminator_accuracy": [end[name] for name in ("discriminator_accuracy",) if name in end],
        "discriminator_scores": [end[name] for name in SCORES.values() if name in end],
        "training_scores": [
            float(np.mean([point[name] for point in closing])) for name in SCORES.values() if name in closing[0]
        ],
        "gradient_norm": [float(values[0]) for values in resampled_gradients(run).values()],
    }


def cells(statistics: Mapping[str, list[float]]) -> list[str]:
    return [
        ", ".join(f"{value:.{1 if name in ('validation_cider', 'length', 'matched') else 2}f}" for value in values)
        for name, values in statistics.items()
    ]
