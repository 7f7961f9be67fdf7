"""The settings of a phase, for each objective."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from hierattn.config.kinds import Code, Kinds
from hierattn.config.validation import NULL_IS_NONE, Between, Checked, Count, Natural, Positive, Share, Weight, one_of

DISCRIMINATOR_REWARDS = ("discriminator", "log_discriminator", "contrast")
OUR_REWARDS = (*DISCRIMINATOR_REWARDS, "cider", "retrieval", "length", "constant")
Fakes = Literal["sampled", "argmax"]


@dataclass(frozen=True)
class Phase(Checked):
    objective: str = "mle"
    epochs: Positive = 1.0
    steps: Count | None = None
    min_steps: Count | None = None
    max_steps: Count | None = None
    batch_size: Annotated[int, Between(1, 65536)] = 32
    captions_per_image: Annotated[int, Between(1, 100)] = 1
    clip_norm: Positive | None = None
    validations: Count = 10
    seed: Natural = 0

    def step_count(self, per_epoch: float) -> int:
        return self.steps or min(max(math.ceil(self.epochs * per_epoch), self.min_steps or 1), self.max_steps or 10**9)

    @property
    def trains_captioner(self) -> bool:
        return isinstance(self, CaptionerPhase)

    @property
    def is_refit(self) -> bool:
        """A refit is trained on the held-out images too, so they cannot score it."""
        return isinstance(self, MlePhase) and self.refit

    @property
    def uses_discriminator(self) -> bool:
        return not isinstance(self, MlePhase)

    @property
    def outside_code(self) -> list[Code]:
        """That of its objective and its rewards, where they are the user's own."""
        return []


@dataclass(frozen=True)
class DiscriminatorPhase(Phase):
    fakes: Fakes = "sampled"


@dataclass(frozen=True)
class ScheduledPhase(Phase):
    """Any phase but the discriminator's, which trains at `discriminator.learning_rate`."""

    learning_rate: Positive = 1e-3
    decay: Annotated[float, Between(1e-6, 1)] = 1.0
    decay_epochs: Positive = 3.0
    schedule: Literal["flat", "triangle", "inverse_time"] = "flat"


@dataclass(frozen=True)
class CaptionerPhase(ScheduledPhase):
    shrink: bool = False
    logit_adjustment: Share = 0.0


@dataclass(frozen=True)
class MlePhase(CaptionerPhase):
    label_smoothing: Share = 0.0
    feature_dropout: Share = 0.0
    refit: bool = False

    def without_schedule(self) -> "MlePhase":
        """The settings that decide what a step computes, given its batch and its learning rate."""
        schedule = ("epochs", "steps", "min_steps", "max_steps", "validations", "seed", "learning_rate", "decay",
                    "decay_epochs", "schedule", "refit")  # fmt: skip
        return replace(self, **{name: getattr(MlePhase, name) for name in schedule})


@dataclass(frozen=True)
class AdversarialPhase(CaptionerPhase):
    discriminator_steps: Annotated[int, Between(0, 100)] = 1
    mle_weight: Weight = 0.0
    mle_rate: Positive | None = None


@dataclass(frozen=True)
class GumbelPhase(AdversarialPhase):
    reward: Literal["discriminator", "log_discriminator"] = "discriminator"  # It differentiates the reward.
    temperature: Positive = 0.5
    straight_through: bool = False
    feature_matching: Weight = 0.0


@dataclass(frozen=True)
class RewardTerm(Checked):
    kind: Annotated[str, one_of(*OUR_REWARDS)]
    weight: Annotated[float, Between(-1e6, 1e6)] = 1.0
    code: Code | None = None


@dataclass(frozen=True)
class RewardedPhase(AdversarialPhase):
    reward: Annotated[str, one_of(*OUR_REWARDS, "none"), NULL_IS_NONE] = "discriminator"
    cider_weight: Weight = 0.0
    retrieval_weight: Weight = 0.0
    word_cost: Weight = 0.0
    temperature: Positive = 0.5
    rivals: Annotated[int, Between(0, 65536)] = 0
    reward_code: Code | None = None
    #: A `reward` that was given as a list is stored here, by the names under which its terms are logged.
    reward_terms: dict[str, RewardTerm] = field(default_factory=dict)

    @property
    def uses_reward(self) -> bool:
        return True

    @property
    def terms(self) -> list[tuple[str, RewardTerm]]:
        """The reward is the weighted sum of these, which include the terms that the shorthands add."""
        terms = list(self.reward_terms.items())
        if self.reward != "none":
            terms.append((self.reward.rpartition(":")[2], RewardTerm(self.reward, 1.0, self.reward_code)))
        shorthands = {"cider": self.cider_weight, "retrieval": self.retrieval_weight, "length": -self.word_cost}
        return terms + [(kind, RewardTerm(kind, weight)) for kind, weight in shorthands.items() if weight]

    @property
    def reward_kinds(self) -> set[str]:
        return {term.kind for _, term in self.terms}

    @property
    def uses_discriminator(self) -> bool:
        return self.uses_reward and not self.reward_kinds.isdisjoint(DISCRIMINATOR_REWARDS)

    @property
    def outside_code(self) -> list[Code]:
        return [term.code for _, term in self.terms if term.code]


@dataclass(frozen=True)
class ReinforcePhase(RewardedPhase):
    kl_weight: Weight = 0.0


@dataclass(frozen=True)
class PolicyGradientPhase(ReinforcePhase):
    rollouts: Annotated[int, Between(1, 4096)] = 16
    baseline: Annotated[Literal["none", "batch_mean", "previous_value"], NULL_IS_NONE] = "none"
    fakes: Fakes = "sampled"


@dataclass(frozen=True)
class ScstPhase(ReinforcePhase):
    baseline: Annotated[Literal["none", "image_mean", "grpo"], NULL_IS_NONE] = "none"


OUR_OBJECTIVES: dict[str, type[Phase]] = {
    "mle": MlePhase,
    "discriminator": DiscriminatorPhase,
    "distillation": ScheduledPhase,
    "policy_gradient": PolicyGradientPhase,
    "scst": ScstPhase,
    "gumbel": GumbelPhase,
}


@dataclass(frozen=True)
class OutsidePhase(RewardedPhase):
    objective: Annotated[str, one_of(*OUR_OBJECTIVES)] = ""
    objective_code: Code | None = None

    @property
    def uses_reward(self) -> bool:
        return bool(self.objective_code and self.objective_code.uses_reward)

    @property
    def outside_code(self) -> list[Code]:
        return super().outside_code + ([self.objective_code] if self.objective_code else [])


PHASES = Kinds[Phase](OUR_OBJECTIVES, outside=OutsidePhase, key="objective")
