"""Combinations of settings that cannot work, refused before any time is spent."""

from collections.abc import Collection

from hierattn.config.schema import ADVERSARIAL, SIGLIP_BRANCH, SIGLIP_KINDS, Config, Detector, Phase
from hierattn.errors import UserError

BASELINES = {"batch_mean": "policy_gradient", "previous_value": "policy_gradient", "image_mean": "scst"}


def check(config: Config) -> None:
    if not any(phase.is_validated for phase in config.phases.values()):
        raise UserError("the experiment has no phase that trains the captioner")
    trained = config.start_from is not None
    for name, phase in config.phases.items():
        if problem := _problem(config, phase, trained) or _problem_with_siglip(config, phase):
            raise UserError(f"phase {name}: {problem}")
        trained |= phase.trains_captioner
    if config.neighbours and config.rerank:
        raise UserError("neighbours and rerank each choose the caption; set neighbours=false or rerank=null")
    data = config.data
    if config.model.is_pretrained:
        kind = config.model.kind
        if data.layout != "records" and data.global_encoder.kind != kind:
            raise UserError(
                f"{kind} needs its own encoder, not {data.global_encoder.kind}; leave data.global_encoder.kind unset"
            )
        if not config.model.rank:
            raise UserError("model.rank must be at least 1, as the adapters are all that is trained")
        if config.text.unknown or config.model.word_prior:
            raise UserError(f"{kind} has its own vocabulary, so text.unknown and model.word_prior must be false")
    if data.layout != "records":
        encoders = {"global": data.global_encoder.kind, "local": data.local_encoder.kind}
        check_branches(config, [branch for branch, kind in encoders.items() if kind != "none"])
        if "local" in config.model.branches and (config.model.objects or 0) > data.local_encoder.objects:
            raise UserError(
                f"model.objects is {config.model.objects}, but the encoder keeps {data.local_encoder.objects}"
            )


def check_discriminator_is_trained(config: Config, pretrained: bool) -> None:
    """`pretrained` is true if the discriminator comes trained from the run to start from."""
    if config.discriminator.kind == "siglip":
        return
    for name, phase in config.phases.items():
        if phase.uses_discriminator and not pretrained:
            if config.discriminator.kind == "siglip_distilled" and phase.objective != "distillation":
                raise UserError(f"phase {name}: siglip_distilled starts untrained; put a distillation phase before it")
            if phase.trains_captioner and not phase.discriminator_steps:
                raise UserError(
                    f"phase {name}: discriminator_steps=0 freezes a discriminator that nothing has trained, so the "
                    "reward would be noise; put a discriminator phase before it"
                )
            return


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


def _problem_with_siglip(config: Config, phase: Phase) -> str | None:
    kind = config.discriminator.kind
    if phase.objective == "distillation" and kind != "siglip_distilled":
        return f"distillation trains the siglip_distilled discriminator, and discriminator.kind is {kind}"
    if phase.uses_reward and phase.reward == "contrast" and kind not in SIGLIP_KINDS:
        return f"the contrast reward needs one of SigLIP's discriminators, and discriminator.kind is {kind}"
    if phase.uses_reward and phase.reward == "contrast" and phase.batch_size + phase.rivals < 2:
        return "the contrast reward needs other images; raise batch_size or rivals"
    if phase.uses_discriminator and config.discriminator.frozen and kind not in SIGLIP_KINDS:
        return f"only SigLIP's discriminators can be frozen, since {kind} starts untrained"
    if phase.objective == "discriminator" and config.discriminator.frozen:
        return "a frozen discriminator has nothing to train; remove this phase, or set discriminator.frozen=false"
    if phase.objective == "gumbel" and kind == "siglip":
        return "Gumbel training differentiates the reward, and siglip reads decoded text; use siglip_distilled"
    return None


def _problem(config: Config, phase: Phase, trained: bool) -> str | None:
    rewarded = phase.uses_reward
    if phase.refit and phase.objective != "mle":
        return "refit needs the mle objective"
    if phase.uses_discriminator and config.discriminator.kind == "none":
        return f"{phase.objective} needs a discriminator here, and discriminator.kind is none"
    if (rewarded or phase.uses_discriminator) and phase.objective != "distillation" and not trained:
        return f"{phase.objective} samples from a trained captioner; put an mle phase first, or use --start-from"
    if rewarded and phase.reward == "none" and not phase.added_rewards:
        return "there is no reward; set reward or cider_weight"
    if (
        phase.reward == "constant"
        and not phase.added_rewards
        and (phase.objective == "scst" or phase.baseline != "none")
    ):
        return "a constant reward equals its own baseline, so the gradient is zero"
    if phase.objective == "gumbel" and (
        phase.cider_weight or phase.reward not in ("discriminator", "log_discriminator")
    ):
        return "Gumbel training differentiates the reward, which works for a discriminator, not for CIDEr or a constant"
    if phase.reward_code and not rewarded:
        return f"{phase.objective} takes no reward, so {phase.reward} would never be used"
    if phase.added_rewards and not rewarded:
        return f"{phase.added_rewards[0]} is a reward, and {phase.objective} takes none"
    if phase.mle_weight and phase.objective not in ADVERSARIAL:
        return f"mle_weight is for {', '.join(ADVERSARIAL)}, not for {phase.objective}"
    if phase.mle_rate and phase.objective not in ADVERSARIAL:
        return f"mle_rate is for {', '.join(ADVERSARIAL)}, not for {phase.objective}"
    if phase.fakes == "argmax" and (
        phase.objective not in ("policy_gradient", "discriminator") or phase.baseline != "none"
    ):
        return "argmax fakes are for the discriminator objective, and for policy_gradient with no baseline"
    if phase.retrieval_weight and not config.model.branches:
        return "retrieval_weight compares the captioner's features, and this one reads none"
    if phase.objective_code:  # An outside objective may read the other settings as it likes.
        return None
    if phase.objective != "gumbel" and (phase.feature_matching or phase.straight_through):
        return "feature_matching and straight_through need the gumbel objective"
    if phase.objective != "mle" and (phase.label_smoothing or phase.feature_dropout):
        return "label_smoothing and feature_dropout need the mle objective"
    if (owner := BASELINES.get(phase.baseline, phase.objective)) != phase.objective:
        return f"the {phase.baseline} baseline belongs to {owner}, not to {phase.objective}"
    if phase.baseline == "image_mean" and phase.captions_per_image < 2:
        return "the image_mean baseline comes from an image's other samples, so captions_per_image must be at least 2"
    if phase.uses_discriminator and config.discriminator.mismatched and phase.batch_size < 2:
        return "mismatched captions come from the batch's other images, so batch_size must be at least 2"
    return None
