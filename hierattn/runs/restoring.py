"""A run's models with their weights, and its records."""

import dataclasses
from pathlib import Path

import keras

from hierattn.config.checks import needed_branches
from hierattn.data.prepare import plan, prepare
from hierattn.data.records import MANIFEST, Records
from hierattn.errors import UserError
from hierattn.models import weights
from hierattn.models.base import CaptionModel
from hierattn.models.build import Dimensions, build_captioner
from hierattn.pretrained import smolvlm
from hierattn.runs.arrays import Arrays
from hierattn.runs.run import Run


def dimensions(run: Run) -> Dimensions:
    return Dimensions(len(run.vocabulary), run.widths, run.config.text.unknown)


def restore(model: keras.Model, arrays: Arrays, origin: object) -> None:
    for name, variable in weights.variables(model).items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise UserError(f"the weights in {origin} do not fit this model's settings, starting with {name}")
    weights.assign(model, arrays)


def load_captioner(run: Run, phase: str | None = None) -> CaptionModel:
    arrays = run.weights("captioner", phase)
    if run.is_adapted and not smolvlm.identity().items() <= run.encoders["global"].items():
        raise UserError(
            f"{run.folder} adapts {run.encoders['global']}, and the base model here is {smolvlm.identity()}"
        )
    model = build_captioner(run.config.model, dimensions(run))
    if run.config.model.rank or not run.is_adapted:  # Otherwise there are no adapters.
        restore(model, arrays, run.folder)
    return model


def own_records(run: Run) -> Records:
    """The records that the run trained on, prepared again if they were deleted."""
    if run.records is None:
        raise UserError(f"{run.folder} has no data of its own; give --data records --root DIR")
    folder = Path(run.records)
    if (folder / MANIFEST).exists() and (records := Records(folder)).fingerprint == run.fingerprint:
        return records
    data = run.config.data
    if data.layout == "scenes" or (data.root and data.layout != "records"):
        data = dataclasses.replace(data, records=None)  # Into the cache, whatever folder the run names.
    planned = plan(data, needed_branches(run.config), run.release, [run.fingerprint])
    if planned.fingerprint != run.fingerprint:
        raise UserError(
            f"the data has changed since {run.folder} was trained; to score on it anyway, give --data and --root"
        )
    return prepare(planned)
