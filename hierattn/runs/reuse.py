"""What decides a phase's result. Runs on the same records that agree on it can share the phase."""

from typing import Any

from hierattn.config.schema import Config
from hierattn.config.trees import matches, values_of
from hierattn.system import files


def deciding_settings(config: Config, phase: str) -> dict[str, Any]:
    """The settings, by dotted key, on which the weights at the end of the phase depend."""
    names = list(config.phases)[: list(config.phases).index(phase) + 1]
    # The Keras model draws other dropout masks than its fused implementation, so `runtime.fused` counts.
    deciding = ["seed", "start_from", "text.", "model.", "decoding.", "evaluation.protocol", "runtime.precision",
                "runtime.fused", *(f"phases.{name}." for name in names)]  # fmt: skip
    if any(config.phases[name].uses_discriminator for name in names):
        deciding.append("discriminator.")
    if chosen := config.evaluation.choose_by:
        deciding += ["evaluation.choose_by", f"evaluation.metrics.{chosen}."]
    values = {
        key: x
        for key, x in values_of(config).items()
        if matches(key, deciding) and not key.endswith(("code.folder", ".tidy"))
    }
    return values | {"phases": names}


def phase_digest(config: Config, phase: str) -> str:
    return files.digest(deciding_settings(config, phase))
