"""A run's models with their weights."""

import keras

from hierattn.models import weights
from hierattn.models.base import CaptionModel, Discriminator
from hierattn.models.build import build_discriminator
from hierattn.runs.arrays import Arrays
from hierattn.runs.run import Run
from hierattn.runs.siglip import SiglipData
from hierattn.runs.source import CaptionerSource
from hierattn.system.errors import UserError


def restore(model: keras.Model, arrays: Arrays, origin: object) -> None:
    for name, variable in weights.variables(model).items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise UserError(f"the weights in {origin} do not fit this model's settings, starting with {name}")
    weights.assign(model, arrays)


def new_discriminator(run: Run, siglip: SiglipData | None, seed: int = 0) -> Discriminator:
    settings = run.config.discriminator
    if siglip is None:
        return build_discriminator(settings, run.dimensions, seed)
    scale, bias = siglip.matcher.scale_and_bias
    tower = {"read": siglip.matcher.reader(run.vocabulary)} if settings.kind == "siglip" else {}
    return build_discriminator(settings, run.dimensions, seed, scale=scale, bias=bias, **tower)


def load_captioner(source: CaptionerSource, phase: str | None = None) -> CaptionModel:
    arrays = source.weights("captioner", phase)
    model = source.family.build(source, source.config.model, 0, "float32")
    restore(model, arrays, source.folder)
    return model
