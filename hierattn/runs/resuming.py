"""Carrying on with a run. Its own run.json has its settings, and a command that asks for others is refused."""

import dataclasses
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from hierattn.config.loading import Request, SettingsLayer, origins
from hierattn.config.models import AdapterSettings
from hierattn.config.schema import Config, DetectorConfig
from hierattn.config.trees import differences, matches, merge, nested, values_of
from hierattn.config.validation import build
from hierattn.data.encoders.detector_safety import refuse_unsafe_detector
from hierattn.runs.configuring import Resolved, resolve, with_training_precision
from hierattn.runs.directory import RunDirectory
from hierattn.runs.run import Run, is_run
from hierattn.system.console import say
from hierattn.system.errors import UserError

T = TypeVar("T", Config, DetectorConfig)
#: The settings that may change when a run is resumed. The data may move, as long as its content stays the same.
FREE = ("runtime.", "evaluation.test", "evaluation.meteor", "evaluation.default_phase", "evaluation.metrics.",
        "data.root", "data.records", "data.captions", "data.*_column", "data.splits",
        "data.*_encoder.weights", "data.*_encoder.features", "*code.digest", "*code.folder")  # fmt: skip
#: Under `keep_stored`, these are not worth a word.
KEPT = ("keep_stored", "decoding.tidy")
#: The settings that say which experiment a run is, whatever its sizes and schedule.
METHOD = ("seed", "start_from", "data.name", "model.kind", "model.shuffle_objects", "discriminator.kind",
          "phases.*.objective", "phases.*.reward", "phases.*.baseline", "phases.*.cider_weight", "phases.*.mle_weight",
          "phases.*.mle_rate", "phases.*.fakes", "phases.*.discriminator_steps",
          "phases.*.straight_through")  # fmt: skip


def settings_for(request: Request, folder: Path | None = None, reuse: Sequence[Path] = ()) -> Resolved:
    """The settings that `request` gives to the run in `folder`, which may not exist yet."""
    if folder is None or not is_run(folder):
        return resolve(request, Run.read(reuse[0]).config if reuse else None)
    run = Run.read(folder)
    asked = resolve(request, run.config)
    config = settings_to_resume(folder, run.config, asked.config, request, FREE)
    return asked if config == asked.config else _as_stored(config, request)


def stored_settings(folder: Path, request: Request) -> Resolved:
    """For `--resume`, which needs no experiment. The request may change only what is free to change."""
    stored = Run.open(folder, request.trust_code).config
    asked = with_training_precision(
        build(Config, merge(dataclasses.asdict(stored), request.command_layer().tree)), stored
    )
    _refuse_changes(folder, differences(stored, asked, FREE))
    if not request.trust_code:
        refuse_unsafe_detector(asked.data)
    return _as_stored(asked, request)


def _as_stored(config: Config, request: Request) -> Resolved:
    return Resolved(config, [SettingsLayer("run.json", dataclasses.asdict(config)), request.command_layer()])


def settings_to_resume(folder: Path, stored: T, asked: T, request: Request, free: Sequence[str]) -> T:
    """The stored settings, with those that are free to change taken from the command.

    With `keep_stored`, the experiment's files may give other sizes than the run has. Only the method and what is typed
    on the command line must then agree.
    """
    changes = differences(stored, asked, [*free, *KEPT] if stored.keep_stored else free)
    if not stored.keep_stored:
        _refuse_changes(folder, changes)
        return asked
    typed = origins([request.command_layer()])
    # An outside class's settings are typed beside its kind, and stored under `code`.
    is_typed = {key: re.sub(r"[._]code\.settings\.", ".", key) in typed for key in changes}
    method = {key for key in changes if matches(key, METHOD)}
    # Our experiments may have changed their output layer since the run began, but a user's own choice counts.
    if (origin := origins(request.layers()).get("model.output")) and origin.is_users:
        method.add("model.output")
    if isinstance(stored, Config) and isinstance(asked, Config):
        # A family's name may have come to stand for another preset, and an experiment may have gained a refit.
        method -= {"model.kind"} if type(stored.model) is type(asked.model) is AdapterSettings else set()
        refits = [f"phases.{name}." for name, phase in asked.phases.items() if phase.is_refit]
        method = {key for key in method if not matches(key, refits)}
    _refuse_changes(folder, {key: text for key, text in changes.items() if is_typed[key] or key in method})
    if changes:
        say(f"{folder} keeps the settings that it began with. A new run would have {'; '.join(changes.values())}.")
    tree, kept = dataclasses.asdict(stored), values_of(stored)
    for key, value in values_of(asked).items():
        if key in kept and matches(key, free) and (key in typed or key != "evaluation.default_phase"):
            tree = merge(tree, nested(key, value))
    return build(type(stored), tree)


def _refuse_changes(folder: Path, changes: Mapping[str, str]) -> None:
    if changes:
        advice = f", or carry on as it began with train --resume {shlex.quote(str(folder))}" if is_run(folder) else ""
        raise UserError(
            f"{folder} holds a run with other settings ({'; '.join(changes.values())}); choose another --out{advice}"
        )


def existing_run(folder: Path, config: Config) -> Run | None:
    """The run to carry on with, if `folder` has one."""
    if not is_run(folder):
        RunDirectory(folder).refuse_foreign()
        return None
    run = Run.read(folder)
    _refuse_changes(folder, differences(run.config, config, FREE))
    if list(run.config.phases) != list(config.phases):
        raise UserError(f"{folder} holds a run with its phases in another order; choose another --out")
    if any(key.endswith("code.digest") for key in differences(run.config, config)):
        say(f"Your code has changed since the run in {folder} began. To use it, choose another --out, with --reuse.")
    return dataclasses.replace(run, config=config)
