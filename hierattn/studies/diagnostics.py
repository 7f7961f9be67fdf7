"""How a row's last phase went: the statistics that explain its score."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hierattn.config.phases import AdversarialPhase
from hierattn.metrics import bootstrap
from hierattn.runs.run import Run
from hierattn.training.loop import GRADIENT_NORMS

HEADER = (
    "Last phase, first seed",
    "Validation CIDEr: before, best, last",
    "Words: before, last",
    "Reward: first and last tenth",
    "D's accuracy",
    "D on real, generated, mismatched",
    "The same on training images, last tenth",
    "Weights' gradient norm: mean, deviation",
    "The same for the logits",
)
SCORES = {kind: f"discriminator_score_{kind}" for kind in ("real", "generated", "mismatched")}


def resampled_gradients(run: Run) -> dict[str, np.ndarray]:
    """The mean and deviation of each gradient's norm over the last phase, resampling its logged spans of steps."""
    points = run.result(list(run.config.phases)[-1])["training"]
    found: dict[str, np.ndarray] = {}
    weights = bootstrap.resampling(len(points)) * np.diff([point["step"] for point in points], prepend=0)
    for name in (name for name in GRADIENT_NORMS if name in points[0]):
        means, deviations = np.array([(point[name], point[f"{name}_deviation"]) for point in points]).T
        mean, square = (weights @ x / weights.sum(1) for x in (means, means**2 + deviations**2))
        found |= {name: mean, f"{name}_deviation": np.sqrt(np.maximum(square - mean**2, 0))}
    return found


def last_phase(run: Run) -> dict[str, Any] | None:
    """None for a run that ends with maximum likelihood."""
    *earlier, last = (name for name, phase in run.config.phases.items() if phase.trains_captioner)
    if not earlier or not isinstance(run.config.phases[last], AdversarialPhase):
        return None
    before, result = run.result(earlier[-1])["best"], run.result(last)
    end, rewards = result["validation"][-1], [point["reward"] for point in result["training"]]
    tenth = max(1, len(rewards) // 10)
    closing, gradients = result["training"][-tenth:], resampled_gradients(run)
    return {
        "validation_cider": [before["cider"], result["best"]["cider"], end["cider"]],
        "length": [before["mean_length"], end["mean_length"]],
        "reward": [float(np.mean(rewards[:tenth])), float(np.mean(rewards[-tenth:]))],
        "discriminator_accuracy": [end[name] for name in ("discriminator_accuracy",) if name in end],
        "discriminator_scores": [end[name] for name in SCORES.values() if name in end],
        "training_scores": [
            float(np.mean([point[name] for point in closing])) for name in SCORES.values() if name in closing[0]
        ],
    } | {norm: [float(x[0]) for name, x in gradients.items() if name.startswith(norm)] for norm in GRADIENT_NORMS}


def cells(statistics: Mapping[str, list[float]]) -> list[str]:
    return [
        ", ".join(f"{value:.{1 if name in ('validation_cider', 'length', 'matched') else 2}f}" for value in values)
        for name, values in statistics.items()
    ]
