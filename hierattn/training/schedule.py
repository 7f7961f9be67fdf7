"""What a step's number decides. Steps count from 1."""

from hierattn.config.phases import ScheduledPhase

#: The share of a `triangle` schedule in which the rate rises.
WARM_UP = 0.25
#: The steps after which an `inverse_time` schedule has halved the rate, as in Yan et al.'s release.
HALVING_STEPS = 10_000


def inverse_time(rate: float, step: int) -> float:
    return rate * HALVING_STEPS / (HALVING_STEPS + step - 1)


def learning_rate(phase: ScheduledPhase, step: int, steps: int, per_epoch: float) -> float:
    rate = phase.learning_rate * phase.decay ** ((step - 1) // (phase.decay_epochs * per_epoch))
    if phase.schedule == "triangle":
        done = (step - 0.5) / steps
        rate *= min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
    return inverse_time(rate, step) if phase.schedule == "inverse_time" else rate


def is_validation_due(step: int, steps: int, validations: int) -> bool:
    """Validations are evenly spaced, and the last comes at the phase's end."""
    return step * validations // steps > (step - 1) * validations // steps
