"""How a row's last phase went: the statistics that explain its score."""

from typing import Any

import numpy as np

from hierattn.config.phases import AdversarialPhase
from hierattn.metrics import bootstrap
from hierattn.runs.run import Run
from hierattn.training.loop import GRADIENT_NORMS

SCORES = {kind: f"discriminator_score_{kind}" for kind in ("real", "generated", "mismatched")}

#: What is followed on validation through a last phase.
FOLLOWED = ("cider", "self_retrieval", "discriminator_accuracy")


def _last_trained(run: Run) -> str:
    return [name for name, phase in run.config.phases.items() if phase.trains_captioner and not phase.is_refit][-1]


def resampled_gradients(run: Run) -> dict[str, np.ndarray]:
    """The mean and deviation of each gradient's norm over the last phase, resampling its logged spans of steps."""
    points = run.result(_last_trained(run))["training"]
    found: dict[str, np.ndarray] = {}
    weights = bootstrap.resampling(len(points)) * np.diff([point["step"] for point in points], prepend=0)
    for name in (name for name in GRADIENT_NORMS if name in points[0]):
        means, deviations = np.array([(point[name], point[f"{name}_deviation"]) for point in points]).T
        mean, square = (weights @ x / weights.sum(1) for x in (means, means**2 + deviations**2))
        found |= {name: mean, f"{name}_deviation": np.sqrt(np.maximum(square - mean**2, 0))}
    return found


def last_phase_curve(run: Run) -> list[dict[str, float]]:
    """The last phase's validations, after a step 0 with the captioner and the discriminator that it began with.

    It is empty if no phase before it has trained the captioner.
    """
    names = list(run.config.phases)
    last = _last_trained(run)
    start: dict[str, float] = {}
    for name in names[: names.index(last)]:
        result = run.result(name)
        start |= result["best"] if run.config.phases[name].trains_captioner else result["validation"][-1]
    if "cider" not in start:
        return []
    points = [start | {"step": 0}, *run.result(last)["validation"]]
    kept = [key for key in ("step", *FOLLOWED) if all(key in point for point in points)]
    return [{key: point[key] for key in kept} for point in points]


def last_phase(run: Run) -> dict[str, Any] | None:
    """None for a run that ends with maximum likelihood."""
    *earlier, last = (name for name, phase in run.config.phases.items() if phase.trains_captioner)
    if not earlier or not isinstance(run.config.phases[last], AdversarialPhase):
        return None
    before, result = run.result(earlier[-1])["best"], run.result(last)
    if "reward" not in result["training"][0]:  # An objective of the user's own need not log one.
        return None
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
