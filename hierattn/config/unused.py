"""Settings that the chosen model or phase does not read."""

from collections.abc import Iterator

from hierattn.config.schema import BRANCHES, DOGNIN_KINDS, SIGLIP_KINDS, YAN_KINDS, Config, Phase

#: Which captioners read each setting.
MODEL = {
    **dict.fromkeys(("embedding", "units", "dropout"), (*YAN_KINDS, *DOGNIN_KINDS)),
    **dict.fromkeys(("gate", "output", "normalize", "attention_penalty"), YAN_KINDS),
    **dict.fromkeys(("local_units", "objects", "shuffle_objects"), ("hierarchical", "local")),
    "units": ("hierarchical", "global", *DOGNIN_KINDS),
    "projection": (*YAN_KINDS, "att2all"),
    "global_state": ("hierarchical",),
}


def _of_phase(phase: Phase) -> Iterator[tuple[str, str]]:
    is_read = {
        "rollouts": phase.objective == "policy_gradient" and phase.fakes == "sampled",
        "temperature": phase.objective == "gumbel" or phase.reward == "contrast",
        "rivals": phase.reward == "contrast",
        "reward": phase.trains_captioner and phase.objective != "mle",
        "discriminator_steps": phase.uses_discriminator and phase.trains_captioner,
    }
    yield from ((key, f"this {phase.objective} phase does not read it") for key in is_read if not is_read[key])
    if phase.objective == "discriminator":
        for key in ("learning_rate", "decay", "decay_epochs", "schedule"):
            yield key, "the discriminator trains at discriminator.learning_rate"
    if not phase.trains_captioner:
        yield from ((key, "this phase does not train the captioner") for key in ("logit_adjustment", "shrink"))
    if phase.refit:
        yield "logit_adjustment", "a refit is not validated"
    if phase.steps:
        yield from ((key, "steps is set, and wins") for key in ("epochs", "min_steps", "max_steps"))
    if phase.decay == 1:
        yield "decay_epochs", "decay is 1"


def unused_settings(config: Config) -> Iterator[tuple[str, str]]:
    """Each key or section that has no effect, with the reason."""
    if not config.model.code:
        for key, kinds in MODEL.items():
            if config.model.kind not in kinds:
                yield f"model.{key}", f"the {config.model.kind} captioner does not read it"
    if config.model.is_pretrained:
        yield "text.min_count", f"{config.model.kind} has its own vocabulary"
    elif not config.model.code:
        yield from (
            (f"model.{key}", "only a pretrained captioner reads it") for key in ("rank", "prompt", "detach_prompt")
        )
    if config.text.keeps_every_word and not config.model.is_pretrained:
        yield "text.min_count", "every word is kept where text.unknown is false and text.cleaning is unicode"
    if not config.uses_discriminator:
        yield "discriminator", "no phase uses a discriminator"
    elif config.discriminator.kind in ("sentence", "co_attention", *SIGLIP_KINDS):
        yield "discriminator.center", f"the {config.discriminator.kind} discriminator takes no mean of the regions"
    if config.discriminator.kind != "siglip_distilled":
        yield "discriminator.teacher_captions", "only siglip_distilled has a teacher"
    if config.discriminator.frozen:
        keys = [f"discriminator.{key}" for key in ("learning_rate", "mismatched", "wrong_words")]
        keys += [f"phases.{name}.discriminator_steps" for name in config.phases]
        yield from ((key, "the discriminator is frozen") for key in keys)
    for name, phase in config.phases.items():
        if not config.model.word_prior:
            yield f"phases.{name}.logit_adjustment", "model.word_prior is false"
        if not phase.objective_code:
            yield from ((f"phases.{name}.{key}", reason) for key, reason in _of_phase(phase))
    for branch in BRANCHES:
        kind = getattr(config.data, f"{branch}_encoder").kind
        if branch not in config.branches and kind != "none":
            yield f"data.{branch}_encoder", f"nothing reads {branch} features"
        elif kind != "imported":
            yield f"data.{branch}_encoder.features", f"the encoder's kind is {kind}, not imported"
    if config.data.local_encoder.kind == "imported":
        yield "data.local_encoder.geometry", "imported features are taken as they are"
    if config.data.local_encoder.kind in ("toy", "detector", "imported"):
        yield "data.local_encoder.size", "only detr and fc6 read it"
    if config.data.global_encoder.kind == "imported" or config.data.global_encoder.belongs_to_captioner:
        yield "data.global_encoder.grid", f"{config.data.global_encoder.kind} features have their own"
