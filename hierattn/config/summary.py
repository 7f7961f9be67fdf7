"""What `train` says about its settings before it starts."""

import fnmatch
from collections.abc import Sequence

from hierattn.config.loading import Layer, origins
from hierattn.config.schema import Config
from hierattn.config.trees import flatten, values_of
from hierattn.config.unused import unused_settings

#: The settings that most decide a run's time and result. A `*` stands for each phase's name.
SHOWN = ("start_from", "data.*_encoder.kind", "model.kind", "model.units", "model.rank", "discriminator.kind",
         "phases.*.epochs", "phases.*.steps", "phases.*.batch_size", "phases.*.learning_rate")  # fmt: skip


def _why_unused(key: str, config: Config) -> str | None:
    return next((reason for unused, reason in unused_settings(config) if f"{key}.".startswith(f"{unused}.")), None)


def main_settings(config: Config, layers: Sequence[Layer]) -> list[list[str]]:
    """Rows of a key, its value and where that came from."""
    given = origins(layers)
    rows = []
    for key, value in values_of(config).items():
        is_shown = any(fnmatch.fnmatchcase(key, pattern) for pattern in SHOWN) and "code." not in key
        if is_shown and value is not None and not _why_unused(key, config):
            text = f"{value:g}" if isinstance(value, float) else str(value)
            rows.append([key, text, given[key].origin if key in given else "the defaults"])
    return rows


def warnings_about(config: Config, layers: Sequence[Layer]) -> list[str]:
    """Names each value of the user's that will have no effect."""
    found, final = [], origins(layers)
    for key, layer in origins([layer for layer in layers if layer.is_users]).items():
        winner = final[key]
        if not winner.is_users:
            if dict(flatten(winner.tree))[key] != dict(flatten(layer.tree))[key]:
                found.append(f"Warning: {winner.origin} overrides {key} in {layer.origin}. To keep yours, use --set.")
        elif reason := _why_unused(key, config):
            found.append(f"Warning: {key} has no effect, since {reason}.")
    if config.decoding.max_steps <= config.text.max_words and not config.model.is_pretrained:
        found.append(
            f"Warning: captions will be cut off at decoding.max_steps={config.decoding.max_steps} tokens, though "
            f"training takes those of text.max_words={config.text.max_words}."
        )
    return found
