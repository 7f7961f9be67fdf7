"""The records that `evaluate` and `compare` score a run on. The commands import this once TensorFlow has started."""

import dataclasses
from argparse import Namespace
from collections.abc import Sequence

from hierattn.app.captioning.scoring import SearchDecoder, open_decoder
from hierattn.app.captioning.style import Style
from hierattn.app.pretrained.vectors import join_for_neighbours
from hierattn.config.loading import Request, SettingsLayer, combine
from hierattn.config.models import SIGLIP_BRANCH
from hierattn.config.schema import Config, Data
from hierattn.config.validation import build
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.encoders.detector_safety import refuse_unsafe_detector
from hierattn.data.encoders.settings import settle_encoders
from hierattn.data.records.folder import Records
from hierattn.data.records.prepare import prepare
from hierattn.runs.configuring import with_encoders_preset
from hierattn.runs.data import own_records, plan_to_score_on
from hierattn.runs.decoder import BatchDecoder
from hierattn.runs.run import Run
from hierattn.runs.source import CaptionerSource
from hierattn.runs.starting import check_encoders
from hierattn.system.console import say
from hierattn.system.errors import UserError


def has_own_data(run: CaptionerSource) -> bool:
    return isinstance(run, Run) and run.records is not None


def names_other_data(run: CaptionerSource, options: Namespace) -> bool:
    return bool(options.data or options.root or options.settings or not has_own_data(run))


def data_for(run: CaptionerSource, options: Namespace) -> Data:
    """The data set that the options name, or else the run's own, with the run's encoders."""
    if not (has_own_data(run) or options.data):
        raise UserError(f"{run.folder.name} has no data of its own; give --data NAME --root DIR")
    if other := [setting for setting in options.settings if not setting.startswith("data.")]:
        raise UserError(f"here --set changes only data.* settings, not {other[0]}")
    request, own = Request(None, options.data, options.root, options.settings), dataclasses.asdict(run.config.data)
    data = own | {"records": None}  # A run from someone else must not choose where we write.
    if options.data:
        encoders = {key: x for key, x in own.items() if key.endswith(("_encoder", "precision"))}
        data = combine(request.data_layers())["data"] | encoders
    config = with_encoders_preset(
        build(Config, combine([SettingsLayer("the run", {"data": data}), request.command_layer()]))
    )
    if not options.trust_code:
        refuse_unsafe_detector(config.data)
    return settle_encoders(config.data, run.config.data)


def data_to_score_on(run: CaptionerSource, options: Namespace) -> Data:
    return data_for(run, options) if names_other_data(run, options) else run.config.data


def records_for(run: CaptionerSource, options: Namespace, split: StoredSplit) -> tuple[Records, StoredSplit]:
    """The run's own records, or another data set's through the run's encoders; and which images they hold."""
    if names_other_data(run, options) or not isinstance(run, Run):
        planned = plan_to_score_on(run, data_for(run, options), split)
        records, split = prepare(planned), planned.split
    else:
        records = own_records(run)
    check_encoders(run, records)
    return records, split


def phase_to_score(run: CaptionerSource, phase: str | None, images: StoredSplit, split: str) -> str | None:
    """The phase that `caption` uses, unless it is a refit that has been trained on some of the held-out images."""
    if not isinstance(run, Run):
        return phase
    chosen, scored = phase or run.final_phase, [image for image in images.images if image.split == split]
    seen, known = run.seen_splits(chosen), run.split.recognise(scored).values()
    if not (count := sum(image.split in seen for image in known)):
        return chosen
    if phase:
        raise UserError(f"{phase} has been trained on {count:,} of these images; score it on new ones, with --root")
    say(f"{run.folder}: scoring {run.default_phase}, since {chosen} has been trained on {count:,} of these images.")
    return None


def decoder_for(
    runs: Sequence[CaptionerSource],
    phase: str | None,
    style: Style,
    records: Records,
    data: Data,
    images: StoredSplit,
    split: str,
) -> BatchDecoder:
    """For one run or an ensemble, on one split of the records. `images` says which images those hold."""
    scored = [image for image in images.images if image.split == split]
    for other in runs[1:]:
        if split != "train" and any(image.split == "train" for image in other.split.recognise(scored).values()):
            raise UserError(f"{other.folder} has been trained on some of these {split} images, so it cannot join")
    decoder = open_decoder(runs, [phase_to_score(run, phase, images, split) for run in runs], style)
    if isinstance(decoder, SearchDecoder) and SIGLIP_BRANCH in decoder.branches:
        if not join_for_neighbours(records, data, images, [split]):
            return decoder.without_neighbours()
    return decoder
