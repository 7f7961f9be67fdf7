"""What `train` says about its settings before it starts: the main ones, and those of the user's that have no effect."""

import fnmatch
from collections.abc import Iterator, Sequence

from hierattn.config import phases
from hierattn.config.kinds import keys_of
from hierattn.config.loading import SettingsLayer, origins
from hierattn.config.schema import Config
from hierattn.config.trees import flatten, is_outside, values_of
from hierattn.system.errors import UserError

#: The settings that most decide a run's time and result. A `*` stands for each phase's name.
SHOWN = ("start_from", "data.*_encoder.kind", "model.kind", "model.units", "model.rank", "discriminator.kind",
         "phases.*.epochs", "phases.*.steps", "phases.*.batch_size", "phases.*.learning_rate")  # fmt: skip
#: These change what is learnt. One that the user has turned on where it does not belong is refused, not dropped.
DECISIVE = ("cider_weight", "retrieval_weight", "word_cost", "mle_weight", "mle_rate", "feature_matching", "frozen",
            "straight_through", "label_smoothing", "feature_dropout", "baseline", "fakes", "refit",
            "kl_weight")  # fmt: skip


def _keys_of_other_kinds(config: Config) -> Iterator[tuple[str, str]]:
    for path, kinds, settings in config.sections():
        code = getattr(settings, "code", None)
        for key in set(kinds.keys) - {*keys_of(settings), *(code.settings if code else ())}:
            yield f"{path}.{key}", f"the {kinds.key} {getattr(settings, kinds.key)} does not read it"


def _overruled_in_phase(phase: phases.Phase, config: Config) -> Iterator[tuple[str, str]]:
    if phase.steps:
        yield from ((key, "steps is set, and wins") for key in ("epochs", "min_steps", "max_steps"))
    if isinstance(phase, phases.ScheduledPhase) and phase.decay == 1:
        yield "decay_epochs", "decay is 1"
    if isinstance(phase, phases.PolicyGradientPhase) and phase.fakes == "argmax":
        yield "rollouts", "argmax fakes have none"
    if isinstance(phase, phases.RewardedPhase) and "contrast" not in phase.reward_kinds:
        yield from ((key, "only the contrast reward reads it") for key in ("temperature", "rivals"))
    if not (phase.uses_discriminator and config.discriminator.is_trained):
        yield "discriminator_steps", "this phase trains no discriminator"
    if phase.is_refit or not config.model.word_prior:
        yield "logit_adjustment", "a refit is not validated" if phase.is_refit else "model.word_prior is false"


def _unused(config: Config) -> Iterator[tuple[str, str]]:
    """Each key or section that has no effect, with the reason."""
    yield from _keys_of_other_kinds(config)
    for name, phase in config.phases.items():
        yield from ((f"phases.{name}.{key}", reason) for key, reason in _overruled_in_phase(phase, config))
    if config.text.keeps_every_word:
        yield "text.min_count", "every word is kept where text.unknown is false and text.cleaning is unicode"
    if not config.uses_discriminator:
        yield "discriminator", "no phase uses a discriminator"
    if not config.discriminator.is_trained:
        for key in ("learning_rate", "mismatched", "wrong_words"):
            yield f"discriminator.{key}", "the discriminator is frozen"
    for branch in config.data.encoders.keys() - config.branches:
        yield f"data.{branch}_encoder", f"nothing reads {branch} features"


def _why_unused(key: str, config: Config) -> str | None:
    return next((reason for unused, reason in _unused(config) if f"{key}.".startswith(f"{unused}.")), None)


def refuse_misplaced_settings(config: Config, layers: Sequence[SettingsLayer]) -> None:
    written = {key: dict(flatten(layer.tree))[key] for key, layer in origins(layers).items() if layer.is_users}
    for key, reason in sorted(_keys_of_other_kinds(config)):
        value = written.get(key, written.get(f"{key}.kind"))
        is_turned_on = key.rpartition(".")[2] in DECISIVE and value not in (0, None, "none", "sampled")
        is_reward = is_outside(value) or isinstance(value, list)
        if is_reward or (is_turned_on and ":" not in reason):  # A user's class may have a setting of that name.
            raise UserError(f"{key} cannot be used here, since {reason}")


def main_settings(config: Config, layers: Sequence[SettingsLayer]) -> list[list[str]]:
    """Rows of a key, its value and where that came from."""
    given = origins(layers)
    rows = []
    for key, value in values_of(config).items():
        is_shown = any(fnmatch.fnmatchcase(key, pattern) for pattern in SHOWN) and "code." not in key
        if is_shown and value is not None and not _why_unused(key, config):
            text = f"{value:g}" if isinstance(value, float) else str(value)
            rows.append([key, text, given[key].origin if key in given else "the defaults"])
    return rows


def warnings_about(config: Config, layers: Sequence[SettingsLayer]) -> list[str]:
    """Names each value of the user's that will have no effect."""
    found, final = [], origins(layers)
    for key, layer in origins([layer for layer in layers if layer.is_users]).items():
        winner = final[key]
        if not winner.is_users:
            if dict(flatten(winner.tree))[key] != dict(flatten(layer.tree))[key]:
                found.append(f"Warning: {winner.origin} overrides {key} in {layer.origin}. To keep yours, use --set.")
        elif reason := _why_unused(key, config):
            found.append(f"Warning: {key} has no effect, since {reason}.")
    return found


def caveats_of_scores(config: Config) -> list[str]:
    """What must be said beside a score of this run."""
    if (
        config.data.layout == "coco"
        and "local" in config.branches
        and config.data.local_encoder.kind in ("detr", "fc6")
    ):
        return ["DETR was trained on most of Karpathy's COCO test images, so these scores may be too high."]
    return []
