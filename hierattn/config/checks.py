"""Combinations of settings that cannot work, refused before any time is spent."""

from collections.abc import Collection

from hierattn.config import phases
from hierattn.config.models import SIGLIP_BRANCH, SiglipSettings
from hierattn.config.schema import Config, Detector
from hierattn.system.errors import UserError, suggest

VALIDATION_SCORES = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider", "self_retrieval")


def check(config: Config) -> None:
    if not any(phase.trains_captioner and not phase.is_refit for phase in config.phases.values()):
        raise UserError("the experiment has no phase that trains the captioner")
    trained = config.start_from is not None
    for name, phase in config.phases.items():
        is_rewarded = isinstance(phase, phases.RewardedPhase) and phase.uses_reward
        problem = _problem_with_discriminator(config, phase) if phase.uses_discriminator else None
        if (is_rewarded or phase.uses_discriminator) and phase.objective != "distillation" and not trained:
            problem = f"{phase.objective} samples from a trained captioner; put an mle phase first, or use --start-from"
        if isinstance(phase, phases.RewardedPhase):
            problem = problem or _problem_with_reward(config, phase)
        if problem:
            raise UserError(f"phase {name}: {problem}")
        trained |= phase.trains_captioner
    scores = [*VALIDATION_SCORES, *config.evaluation.metrics]
    if (chosen := config.evaluation.choose_by) and chosen not in scores:
        raise UserError(f"evaluation.choose_by cannot be {chosen!r:.60}; {suggest(chosen, scores)}")
    if taken := [name for name in config.evaluation.metrics if name in (*VALIDATION_SCORES, "meteor", "loss", "step")]:
        raise UserError(f"evaluation.metrics.{taken[0]} has the name of one of our own scores; choose another")
    if config.neighbours and config.rerank:
        raise UserError("neighbours and rerank each choose the caption; set neighbours=false or rerank=null")
    if (data := config.data).layout != "records":
        check_branches(config, data.encoders)
        if "local" in config.model.branches and (config.model.objects_read or 0) > data.objects:
            raise UserError(f"model.objects is {config.model.objects_read}, but the encoder keeps {data.objects}")


def _problem_with_discriminator(config: Config, phase: phases.Phase) -> str | None:
    kind = config.discriminator.kind
    if kind == "none":
        return f"{phase.objective} needs a discriminator here, and discriminator.kind is none"
    if config.discriminator.mismatched and phase.batch_size < 2:
        return "mismatched captions come from the batch's other images, so batch_size must be at least 2"
    if phase.objective == "distillation" and kind != "siglip_distilled":
        return f"distillation trains the siglip_distilled discriminator, and discriminator.kind is {kind}"
    if phase.objective == "discriminator" and not config.discriminator.is_trained:
        return "a frozen discriminator has nothing to train; remove this phase, or set discriminator.frozen=false"
    if phase.objective == "gumbel" and kind == "siglip":
        return "Gumbel training differentiates the reward, and siglip reads decoded text; use siglip_distilled"
    return None


def _problem_with_reward(config: Config, phase: phases.RewardedPhase) -> str | None:
    baseline = getattr(phase, "baseline", "none")
    kinds = phase.reward_kinds
    if not phase.uses_reward:
        return f"{phase.objective} takes no reward" if kinds - set(phases.DISCRIMINATOR_REWARDS) else None
    if not kinds:
        return "there is no reward; set reward or cider_weight"
    if len(dict(phase.terms)) < len(phase.terms):
        return "a reward is given twice, such as in the list and by cider_weight; set that shorthand to 0"
    if kinds == {"constant"} and (phase.objective == "scst" or baseline != "none"):
        return "a constant reward equals its own baseline, so the gradient is zero"
    if "contrast" in kinds and not isinstance(config.discriminator, SiglipSettings):
        return f"the contrast reward needs one of SigLIP's discriminators, not {config.discriminator.kind}"
    if "contrast" in kinds and phase.batch_size + phase.rivals < 2:
        return "the contrast reward needs other images; raise batch_size or rivals"
    if "retrieval" in kinds and not config.model.branches:
        return "retrieval_weight compares the captioner's features, and this one reads none"
    if isinstance(phase, phases.PolicyGradientPhase) and phase.fakes == "argmax":
        if baseline != "none" or phase.kl_weight:
            return "argmax fakes take no baseline and no KL penalty"
    if baseline in ("image_mean", "grpo") and phase.captions_per_image < 2:
        return f"the {baseline} baseline comes from an image's other samples, so captions_per_image must be at least 2"
    return None


def check_discriminator_is_trained(config: Config, pretrained: bool) -> None:
    """`pretrained` is true if the discriminator comes trained from the run to start from."""
    if config.discriminator.kind == "siglip" or pretrained:
        return
    for name, phase in [(name, phase) for name, phase in config.phases.items() if phase.uses_discriminator][:1]:
        if config.discriminator.kind == "siglip_distilled" and phase.objective != "distillation":
            raise UserError(f"phase {name}: siglip_distilled starts untrained; put a distillation phase before it")
        if isinstance(phase, phases.AdversarialPhase) and not phase.discriminator_steps:
            raise UserError(
                f"phase {name}: discriminator_steps=0 freezes a discriminator that nothing has trained, so the "
                "reward would be noise; put a discriminator phase before it"
            )


def check_detector(settings: Detector) -> None:
    if settings.size % 16:
        raise UserError(f"detector.size must be a multiple of 16, not {settings.size}")
    if settings.sampled_regions > 2 * settings.proposals:
        raise UserError(
            "detector.sampled_regions cannot be more than twice detector.proposals, which is how many training has"
        )
    if (settings.backbone == "small" and settings.pretrained) or (settings.weights and not settings.pretrained):
        raise UserError(
            "detector.pretrained must be false for the small backbone, and true for detector.weights to be read"
        )


def check_branches(config: Config, available: Collection[str]) -> None:
    for branch in config.branches:
        if branch in available or branch == SIGLIP_BRANCH:
            continue
        if branch in config.model.branches:
            reader = f"{config.model.kind} captioner"
        elif branch in config.discriminator.branches:
            reader = f"{config.discriminator.kind} discriminator"
        else:
            reader = "reward or objective"
        raise UserError(f"the {reader} reads {branch} features, and this data set has none")
