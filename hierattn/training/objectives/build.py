"""From an objective's name to the objective."""

from hierattn.config import extensions
from hierattn.config.phases import AdversarialPhase, OutsidePhase, PolicyGradientPhase
from hierattn.training.objectives.argmax import ArgmaxGradient
from hierattn.training.objectives.base import Objective, Setup
from hierattn.training.objectives.discriminator import DiscriminatorLoss
from hierattn.training.objectives.distillation import Distillation
from hierattn.training.objectives.gumbel import Gumbel
from hierattn.training.objectives.mle import MaximumLikelihood, WithLikelihood
from hierattn.training.objectives.policy_gradient import PolicyGradient
from hierattn.training.objectives.scst import SelfCritical

OBJECTIVES: dict[str, type[Objective]] = {
    "mle": MaximumLikelihood,
    "discriminator": DiscriminatorLoss,
    "distillation": Distillation,
    "policy_gradient": PolicyGradient,
    "scst": SelfCritical,
    "gumbel": Gumbel,
}


def build_objective(setup: Setup, name: str) -> Objective:
    """`name` is the phase's own objective, or one that takes turns with it."""
    phase, is_own = setup.phase, name == setup.phase.objective
    if is_own and isinstance(phase, OutsidePhase):
        objective = extensions.construct(name, phase.objective_code, Objective, setup=setup)
    elif is_own and isinstance(phase, PolicyGradientPhase) and phase.fakes == "argmax":
        objective = ArgmaxGradient(setup)
    else:
        objective = OBJECTIVES[name](setup)
    if is_own and isinstance(phase, AdversarialPhase) and phase.mle_weight:
        return WithLikelihood(setup, objective, phase.mle_weight)
    return objective
