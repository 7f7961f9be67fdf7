"""A run's captioner, applied to records: decoding a split and scoring it."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from hierattn.config.convert import build
from hierattn.config.schema import Decoding
from hierattn.data.batches import Batch, in_order, naming_damage, regions_of
from hierattn.data.prepare import plan, prepare
from hierattn.data.records import MANIFEST, Records
from hierattn.decoding.describe import Sampling, describe
from hierattn.errors import UserError
from hierattn.metrics.language import language_statistics
from hierattn.metrics.scores import Scores, apply_protocol, score
from hierattn.models.build import build_captioner
from hierattn.models.interface import CaptionModel, Dimensions
from hierattn.models.network import Network
from hierattn.run import Arrays, Run
from hierattn.tokens import END


def dimensions(run: Run) -> Dimensions:
    return Dimensions(len(run.vocabulary), run.widths, run.config.text.unknown)


def restore(network: Network, arrays: Arrays, origin: object) -> None:
    for name, variable in network.named.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise UserError(f"the weights in {origin} do not fit this model's settings, starting with {name}")
    network.assign(arrays)


def load_captioner(run: Run, phase: str | None = None) -> CaptionModel:
    arrays = run.weights("captioner", phase)
    model = build_captioner(run.config.model, dimensions(run))
    restore(model, arrays, run.folder)
    return model


def own_records(run: Run) -> Records:
    """The records that the run trained on, prepared again if they were deleted."""
    if run.records is None:
        raise UserError(f"{run.folder} has no data of its own; give --data records --root DIR")
    folder = Path(run.records)
    records = Records(folder) if (folder / MANIFEST).exists() else prepare(plan(run.config.data))
    if records.fingerprint != run.fingerprint:
        raise UserError(
            f"the data has changed since {run.folder} was trained; to score on it anyway, give --data and --root"
        )
    return records


def choose_decoder(
    settings: Decoding,
    *,
    beam: int | None = None,
    sample: bool = False,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
) -> tuple[Decoding, Sampling | None]:
    """A user's choices, on top of the run's own settings."""
    given = {k: v for k, v in {"temperature": temperature, "top_k": top_k, "top_p": top_p}.items() if v is not None}
    if given and not sample:
        raise UserError(f"{next(iter(given))} is a setting of sampling, which is off")
    if sample and beam not in (None, 1):
        raise UserError("choose either beam search or sampling")
    if beam is not None:
        settings = build(Decoding, dataclasses.asdict(settings) | {"beam": beam})
    return settings, build(Sampling, given) if sample else None


class Decoder:
    """Compiled once, for any batch size and number of regions."""

    def __init__(self, run: Run, model: CaptionModel, settings: Decoding, sample: Sampling | None = None) -> None:
        self.branches = model.branches
        regions = {branch: tf.TensorSpec([None, None, run.widths[branch]]) for branch in self.branches}
        self.compiled = tf.function(
            lambda regions, seed: describe(model, regions, settings, sample, seed),
            input_signature=[regions, tf.TensorSpec([2], tf.int64)],
            autograph=False,
        )

    def __call__(self, batch: Batch, seed: tuple[int, int] = (0, 0)) -> Iterator[Arrays]:
        """For each image: its `tokens`, END included, and the attention at each of them."""
        regions = regions_of({branch: batch[branch] for branch in self.branches})
        outputs = {name: x.numpy() for name, x in self.compiled(regions, tf.constant(seed, tf.int64)).items()}
        for row, length in enumerate(np.count_nonzero(outputs["tokens"], 1)):
            yield {name: values[row, :length] for name, values in outputs.items()}


@dataclass(frozen=True)
class Captioned:
    """One split's generated captions, by image id."""

    run: Run
    records: Records
    split: str
    tokens: dict[str, list[int]]

    @property
    def captions(self) -> dict[str, str]:
        return {image: self.run.vocabulary.decode(tokens) for image, tokens in self.tokens.items()}

    @property
    def unfinished(self) -> list[str]:
        return [image for image, tokens in self.tokens.items() if tokens[-1] != END]

    def results(self) -> list[dict[str, str | int]]:
        """In the COCO results format, whose ids are numbers."""
        return [
            {"image_id": int(image) if image.isdecimal() and image == str(int(image)) else image, "caption": caption}
            for image, caption in self.captions.items()
        ]

    def scores(self, protocol: str, meteor: bool) -> Scores:
        return score(
            *apply_protocol(self.records.captions[self.split], self.captions, protocol, set(self.unfinished)), meteor
        )

    def statistics(self, training: set[tuple[str, ...]]) -> dict[str, float]:
        vocabulary = self.run.vocabulary
        words = [vocabulary.spell(tokens) for tokens in self.tokens.values()]
        return language_statistics(words, len(vocabulary) - vocabulary.reserved, training)


def training_captions(run: Run, records: Records) -> set[tuple[str, ...]]:
    """As the model saw them, without their rare words."""
    encoded = (run.vocabulary.encode(text) for texts in records.captions["train"].values() for text in texts)
    return {tuple(run.vocabulary.spell(ids)) for ids in encoded if ids}


def caption_split(run: Run, decoder: Decoder, records: Records, split: str, seed: int = 0) -> Captioned:
    tokens = {}
    with naming_damage(records):
        for number, batch in enumerate(in_order(records, split, decoder.branches, run.config.evaluation.batch_size)):
            for image, output in zip(batch["id"].numpy(), decoder(batch, (seed, number)), strict=True):
                tokens[image.decode()] = output["tokens"].tolist()
    return Captioned(run, records, split, tokens)
