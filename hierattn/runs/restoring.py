"""A run's models with their weights."""

import keras

from hierattn import pretrained
from hierattn.config.schema import Model
from hierattn.errors import UserError
from hierattn.models import weights
from hierattn.models.base import CaptionModel, Dimensions, Discriminator
from hierattn.models.build import build_captioner, build_discriminator
from hierattn.runs.arrays import Arrays
from hierattn.runs.run import Run
from hierattn.runs.siglip import SiglipData


def dimensions(run: Run) -> Dimensions:
    return Dimensions(len(run.vocabulary), run.widths, run.config.text.unknown)


def restore(model: keras.Model, arrays: Arrays, origin: object) -> None:
    for name, variable in weights.variables(model).items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise UserError(f"the weights in {origin} do not fit this model's settings, starting with {name}")
    weights.assign(model, arrays)


def new_captioner(run: Run, settings: Model, seed: int = 0, precision: str = "float32") -> CaptionModel:
    """Builds a captioner for the run's vocabulary and features, with the weights that training starts from."""
    if not settings.is_pretrained:
        return build_captioner(settings, dimensions(run), seed)
    base = pretrained.find(settings.kind)
    if not base.identity().items() <= run.encoders["global"].items():
        raise UserError(f"{run.folder} adapts {run.encoders['global']}, and the base model here is {base.identity()}")
    return base.build_captioner(settings, dimensions(run), seed, precision)


def new_discriminator(run: Run, siglip: SiglipData | None, seed: int = 0) -> Discriminator:
    settings = run.config.discriminator
    if siglip is None:
        return build_discriminator(settings, dimensions(run), seed)
    scale, bias = siglip.matcher.scale_and_bias
    tower = {"read": siglip.matcher.reader(run.vocabulary)} if settings.kind == "siglip" else {}
    return build_discriminator(settings, dimensions(run), seed, scale=scale, bias=bias, **tower)


def load_captioner(run: Run, phase: str | None = None) -> CaptionModel:
    arrays = run.weights("captioner", phase)
    model = new_captioner(run, run.config.model)
    restore(model, arrays, run.folder)
    return model
