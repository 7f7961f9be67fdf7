"""The settings of a phase, for each objective."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from hierattn.config.kinds import Code, Kinds
from hierattn.config.validation import NULL_IS_NONE, Between, Checked, Count, Natural, Positive, Share, Weight, one_of

DISCRIMINATOR_REWARDS = ("discriminator", "log_discriminator", "contrast")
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
        """That of its objective and its reward, where they are the user's own."""
        return [code for key in ("objective_code", "reward_code") if (code := getattr(self, key, None))]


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
class RewardedPhase(AdversarialPhase):
    reward: Annotated[str, one_of(*DISCRIMINATOR_REWARDS, "constant", "none"), NULL_IS_NONE] = "discriminator"
    cider_weight: Weight = 0.0
    retrieval_weight: Weight = 0.0
    word_cost: Weight = 0.0
    temperature: Positive = 0.5
    rivals: Annotated[int, Between(0, 65536)] = 0
    reward_code: Code | None = None

    @property
    def uses_reward(self) -> bool:
        return True

    @property
    def added_rewards(self) -> list[str]:
        """The names of the settings that add a term to this phase's reward."""
        return [name for name in ("cider_weight", "retrieval_weight", "word_cost") if getattr(self, name)]

    @property
    def uses_discriminator(self) -> bool:
        return self.uses_reward and self.reward in DISCRIMINATOR_REWARDS


@dataclass(frozen=True)
class PolicyGradientPhase(RewardedPhase):
    rollouts: Annotated[int, Between(1, 4096)] = 16
    baseline: Annotated[Literal["none", "batch_mean", "previous_value"], NULL_IS_NONE] = "none"
    fakes: Fakes = "sampled"


@dataclass(frozen=True)
class ScstPhase(RewardedPhase):
    baseline: Annotated[Literal["none", "image_mean"], NULL_IS_NONE] = "none"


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


PHASES = Kinds[Phase](OUR_OBJECTIVES, outside=OutsidePhase, key="objective")
