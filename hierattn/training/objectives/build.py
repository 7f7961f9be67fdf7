"""From an objective's name to the objective."""

from hierattn import extensions
from hierattn.config.schema import ADVERSARIAL
from hierattn.config.trees import is_outside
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
    if is_outside(name):
        return extensions.construct(name, setup.phase.objective_code, Objective, setup=setup)
    is_argmax = name == "policy_gradient" and setup.phase.fakes == "argmax"
    objective = ArgmaxGradient(setup) if is_argmax else OBJECTIVES[name](setup)
    return WithLikelihood(setup, objective) if setup.phase.mle_weight and name in ADVERSARIAL else objective
