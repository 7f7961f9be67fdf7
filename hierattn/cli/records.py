"""The records that `evaluate` and `compare` score a run on. The commands import this once TensorFlow has started."""

import dataclasses
from argparse import Namespace
from collections.abc import Sequence

from hierattn.config.loading import Layer, Request, combine
from hierattn.config.schema import SIGLIP_BRANCH, Config, Data
from hierattn.config.validation import build
from hierattn.console import say
from hierattn.datasets.stored_split import StoredSplit
from hierattn.encoders.detector_safety import refuse_unsafe_detector
from hierattn.encoders.settings import settle_encoders
from hierattn.errors import UserError
from hierattn.inference.scoring import AnyDecoder, SearchDecoder, open_decoder
from hierattn.inference.style import Style
from hierattn.records.folder import Records
from hierattn.records.prepare import prepare
from hierattn.runs.configuring import with_presets
from hierattn.runs.data import own_records, plan_to_score_on
from hierattn.runs.run import Run
from hierattn.runs.siglip import join_for_neighbours
from hierattn.runs.starting import check_encoders


def names_other_data(run: Run, options: Namespace) -> bool:
    return bool(options.data or options.root or options.settings or run.records is None)


def data_for(run: Run, options: Namespace) -> Data:
    """The data set that the options name, or else the run's own, with the run's encoders."""
    if run.records is None and not options.data:
        raise UserError(f"{run.folder.name} has no data of its own; give --data NAME --root DIR")
    if other := [setting for setting in options.settings if not setting.startswith("data.")]:
        raise UserError(f"here --set changes only data.* settings, not {other[0]}")
    request, own = Request(None, options.data, options.root, options.settings), dataclasses.asdict(run.config.data)
    data = own | {"records": None}  # A run from someone else must not choose where we write.
    if options.data:
        encoders = {key: x for key, x in own.items() if key.endswith(("_encoder", "precision"))}
        data = combine(request.data_layers())["data"] | encoders
    config = with_presets(build(Config, combine([Layer("the run", {"data": data}), request.command_layer()])))
    if not options.trust_code:
        refuse_unsafe_detector(config.data)
    return settle_encoders(config.data, run.config.data)


def data_to_score_on(run: Run, options: Namespace) -> Data:
    return data_for(run, options) if names_other_data(run, options) else run.config.data


def records_for(run: Run, options: Namespace, split: StoredSplit) -> tuple[Records, StoredSplit]:
    """The run's own records, or another data set's through the run's encoders; and which images they hold."""
    if names_other_data(run, options):
        planned = plan_to_score_on(run, data_for(run, options), split)
        records, split = prepare(planned), planned.split
    else:
        records = own_records(run)
    check_encoders(run, records)
    return records, split


def phase_to_score(run: Run, phase: str | None, images: StoredSplit, split: str) -> str | None:
    """The phase that `caption` uses, unless it is a refit that has been trained on some of the held-out images."""
    chosen, scored = phase or run.final_phase, [image for image in images.images if image.split == split]
    seen, known = run.seen_splits(chosen), run.split.recognise(scored).values()
    if not (count := sum(image.split in seen for image in known)):
        return chosen
    if phase:
        raise UserError(f"{phase} has been trained on {count:,} of these images; score it on new ones, with --root")
    say(f"{run.folder}: scoring {run.default_phase}, since {chosen} has been trained on {count:,} of these images.")
    return None


def decoder_for(
    runs: Sequence[Run], phase: str | None, style: Style, records: Records, data: Data, images: StoredSplit, split: str
) -> AnyDecoder:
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
