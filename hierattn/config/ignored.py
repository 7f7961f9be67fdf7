"""Settings that the chosen model or phase does not read. A user who gives one is warned."""

from collections.abc import Iterable, Iterator

from hierattn.config.checks import needed_branches
from hierattn.config.schema import BRANCHES, YAN_KINDS, Config, Phase

DOGNIN_KINDS = ("non_attentional", "att2all", "sentinel", "context_aware")
#: Which captioners read each setting.
MODEL = {
    **dict.fromkeys(("embedding", "units", "dropout"), (*YAN_KINDS, *DOGNIN_KINDS)),
    **dict.fromkeys(("gate", "output", "normalize", "attention_penalty"), YAN_KINDS),
    **dict.fromkeys(("local_units", "objects", "shuffle_objects"), ("hierarchical", "local")),
    **dict.fromkeys(("rank", "prompt"), ("smolvlm",)),
    "units": ("hierarchical", "global", *DOGNIN_KINDS),
    "projection": (*YAN_KINDS, "att2all"),
    "global_state": ("hierarchical",),
}


def _of_phase(phase: Phase) -> Iterator[tuple[str, str]]:
    unread = ["rollouts"] * (phase.objective != "policy_gradient") + ["temperature"] * (phase.objective != "gumbel")
    unread += ["reward"] * (phase.objective in ("mle", "discriminator"))
    unread += ["discriminator_steps"] * (not (phase.uses_discriminator and phase.trains_captioner))
    yield from ((key, f"this {phase.objective} phase does not read it") for key in unread)
    if not phase.trains_captioner:
        for key in ("learning_rate", "decay", "decay_epochs", "schedule"):
            yield key, "the discriminator trains at discriminator.learning_rate"
        yield "logit_adjustment", "this phase does not train the captioner"
    if phase.steps:
        yield from ((key, "steps is set, and wins") for key in ("epochs", "min_steps", "max_steps"))
    if phase.decay == 1:
        yield "decay_epochs", "decay is 1"


def _unread(config: Config) -> Iterator[tuple[str, str]]:
    if not config.model.code:
        for key, kinds in MODEL.items():
            if config.model.kind not in kinds:
                yield f"model.{key}", f"the {config.model.kind} captioner does not read it"
    if config.model.kind == "smolvlm":
        yield "text.min_count", "smolvlm has its own vocabulary"
    if not any(phase.uses_discriminator for phase in config.phases.values()):
        yield "discriminator", "no phase uses a discriminator"
    elif config.discriminator.kind in ("sentence", "co_attention"):
        yield "discriminator.center", f"the {config.discriminator.kind} discriminator takes no mean of the regions"
    for name, phase in config.phases.items():
        if not config.model.word_prior:
            yield f"phases.{name}.logit_adjustment", "model.word_prior is false"
        if not phase.objective_code:
            yield from ((f"phases.{name}.{key}", reason) for key, reason in _of_phase(phase))
    for branch in BRANCHES:
        kind = getattr(config.data, f"{branch}_encoder").kind
        if branch not in needed_branches(config) and kind != "none":
            yield f"data.{branch}_encoder", f"nothing reads {branch} features"
        elif kind != "imported":
            yield f"data.{branch}_encoder.features", f"the encoder's kind is {kind}, not imported"
    if config.data.local_encoder.kind in ("toy", "detector", "imported"):
        yield "data.local_encoder.size", "only detr and fc6 read it"
    if config.data.global_encoder.kind in ("smolvlm", "imported"):
        yield "data.global_encoder.grid", f"{config.data.global_encoder.kind} features have their own"


def warnings_about(config: Config, given: Iterable[str]) -> list[str]:
    unread = dict(_unread(config))
    found = [
        f"Warning: {key} has no effect, since {reason}."
        for key in dict.fromkeys(given)
        for reason in [x for prefix, x in unread.items() if f"{key}.".startswith(f"{prefix}.")][:1]
    ]
    if config.decoding.max_steps <= config.text.max_words and config.model.kind != "smolvlm":
        found.append(
            f"Warning: captions will be cut off at decoding.max_steps={config.decoding.max_steps} tokens, though "
            f"training takes those of text.max_words={config.text.max_words}."
        )
    return found
