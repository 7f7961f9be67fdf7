"""From what a command was given to a run's settings, with nothing left open."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from hierattn.config import extensions
from hierattn.config.checks import check, check_detector
from hierattn.config.encoders import CaptionersEncoder
from hierattn.config.loading import Request, SettingsLayer, combine, origins
from hierattn.config.models import ModelSettings
from hierattn.config.schema import Config, DetectorConfig
from hierattn.config.summary import refuse_misplaced_settings
from hierattn.config.trees import Tree, section
from hierattn.config.validation import Location, build, check_value
from hierattn.data.encoders.detector_safety import refuse_unsafe_detector
from hierattn.data.encoders.settings import best_precision, find_pretrained, settle_encoders
from hierattn.runs.family import family_of
from hierattn.runs.inheritance import inherited
from hierattn.runs.run import read_description
from hierattn.system.errors import UserError


class Resolved(NamedTuple):
    config: Config
    layers: list[SettingsLayer]  # Where the settings came from.


def resolve(request: Request, earlier: Config | None = None) -> Resolved:
    """With no experiment, it gives only the data set's settings. `earlier` is of a run to resume or reuse."""
    before = [*request.default_layers(), *request.data_layers()]
    after = [*request.experiment_layers(), request.command_layer()]
    if any("detector" in layer.tree for layer in request.experiment_layers()):
        raise UserError(f"{request.experiment} is a detector experiment; run it with train_detector")
    if not request.trust_code:  # A data file may have come with someone else's data.
        named = [found for layer in request.data_layers() for found in extensions.named_in(layer.tree)]
        extensions.refuse_untrusted(f"the data file {request.data}", named)
    if layer := _from_run_to_start_from(combine(before + after), request.trust_code):
        # It overrides our own experiments, but nothing that the user wrote in theirs or on the command line.
        after.insert(sum(not other.is_users for other in after), layer)
    kind = check_value(str, section(combine(before + after), "model").get("kind", ModelSettings.kind), "model.kind")
    family = family_of(kind)
    layers = [*before, SettingsLayer("the pretrained model", family.own_settings()), *after]
    folders = [file.path.parent for file in (*reversed(request.experiment_files), *reversed(request.data_files))]
    config = build(Config, extensions.resolve(combine(layers), [*folders, Path()]))
    config = with_encoders_preset(family.settle(config, origins(layers)))
    # A refit sees the held-out images, so no validated phase may follow it, whichever file named it first.
    config = dataclasses.replace(config, phases=dict(sorted(config.phases.items(), key=lambda item: item[1].is_refit)))
    config = dataclasses.replace(config, data=settle_encoders(config.data, earlier.data if earlier else None))
    config = with_training_precision(config, earlier)
    if request.experiment:
        refuse_misplaced_settings(config, layers)
        check(config)
        family.check(config)
    if not request.trust_code:
        refuse_unsafe_detector(config.data)
    return Resolved(config, layers)


def _from_run_to_start_from(settings: Tree, trust_code: bool) -> SettingsLayer | None:
    source = check_value(Location | None, settings.get("start_from"), "start_from")
    if not source:
        return None
    taken = inherited(source, build(Config, read_description(Path(source))["config"]), settings)
    if not trust_code:
        named_by_user = [kind for kind, _ in extensions.named_in(settings)]
        extensions.refuse_untrusted(source, [x for x in extensions.named_in(taken) if x[0] not in named_by_user])
    return SettingsLayer("the run to start from", taken)


def with_training_precision(config: Config, earlier: Config | None) -> Config:
    """Settles `runtime.precision: auto`, so that a run resumes and shares its phases in the one that it began with."""
    if config.runtime.precision != "auto":
        return config
    precision: Any = earlier.runtime.precision if earlier else best_precision()
    return dataclasses.replace(config, runtime=dataclasses.replace(config.runtime, precision=precision))


def with_encoders_preset(config: Config) -> Config:
    """Spells out a family's name as its preset, so that a run keeps its encoder if the family's default changes."""
    if not isinstance(encoder := config.data.global_encoder, CaptionersEncoder):
        return config
    encoder = dataclasses.replace(encoder, kind=find_pretrained(encoder.kind, "data.global_encoder.kind").name)
    return dataclasses.replace(config, data=dataclasses.replace(config.data, global_encoder=encoder))


def resolve_detector(request: Request) -> DetectorConfig:
    if any("phases" in layer.tree for layer in request.experiment_layers()):
        raise UserError(f"{request.experiment} is a captioning experiment; run it with train")
    data = SettingsLayer("the data file", {"data": combine(request.data_layers())["data"]})
    layers = [*request.default_layers(), data, *request.experiment_layers(), request.command_layer()]
    config = build(DetectorConfig, combine(layers))
    check_detector(config.detector)
    return config
