"""Captioning photographs with a trained run."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.decoding.describe import Sampling
from hierattn.errors import UserError
from hierattn.runs.restoring import load_captioner
from hierattn.runs.run import Run
from hierattn.serving.decoder import Decoder, choose_decoder
from hierattn.vision.extractor import Extracted, Extractor, describe, identities
from hierattn.vision.images import Picture

BATCH = 8


@dataclass(frozen=True)
class Description:
    """A caption, and where the model looked. The arrays have one row for each of `words`."""

    caption: str
    words: list[str]  # With "<END>", unless the caption was cut off.
    image: np.ndarray  # [height, width, 3]
    global_attention: np.ndarray | None = None  # [word, region], the grid row by row
    local_attention: np.ndarray | None = None  # [word, object]
    sentinel: np.ndarray | None = None  # [word]
    boxes: np.ndarray | None = None  # [object, 4]: left, top, right, bottom, from 0 to 1


def check_encoders_available(run: Run) -> None:
    if any(identity["kind"] == "imported" for identity in run.encoders.values()):
        raise UserError(
            f"{run.folder} was trained on imported features, so it has no encoder for photographs; "
            "give features to its SavedModel's from_features"
        )
    present = identities(run.config.data, run.encoders)
    if present != run.encoders:
        raise UserError(
            f"{run.folder} was trained with the encoders ({describe(run.encoders)}), and finds ({describe(present)})"
        )


class Captioner:
    """A run's captioner with its own encoders. Make one with `load`."""

    def __init__(self, run: Run, phase: str | None = None) -> None:
        check_encoders_available(run)
        self._run = run
        #: The Keras model.
        self.model = load_captioner(run, phase)
        self._extractor = Extractor(run.config.data, self.model.branches)
        self._decoders: dict[tuple[Any, Sampling | None], Decoder] = {}

    @classmethod
    def load(cls, run: str | Path, phase: str | None = None, *, trust_code: bool = False) -> "Captioner":
        """With the best weights of `phase`, by default the last. `trust_code` lets it import outside classes."""
        return cls(Run.open(run, trust_code), phase)

    def caption(self, images: Picture | Iterable[Picture], **decoding: Any) -> str | list[str]:
        """The caption of a path, Pillow image or array; or a list of captions for several.

        It takes the keywords of `describe`.
        """
        if isinstance(images, Picture) and not (isinstance(images, np.ndarray) and images.ndim == 4):
            return self.describe(images, **decoding).caption
        return [_raising(result).caption for result in self._stream(images, **decoding)]  # type: ignore[arg-type]

    __call__ = caption

    def describe(
        self,
        image: Picture,
        *,
        beam: int | None = None,
        sample: bool = False,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int = 0,
    ) -> Description:
        """One picture's caption with its attention. A picture that cannot be read raises `UserError`."""
        results = self._stream(
            [image], beam=beam, sample=sample, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed
        )
        return _raising(next(results))

    def _stream(self, images: Iterable[Picture], seed: int = 0, **decoding: Any) -> Iterator[Description | UserError]:
        choice = choose_decoder(self._run.config.decoding, **decoding)
        if choice not in self._decoders:
            self._decoders[choice] = Decoder(self._run, self.model, *choice)
        extracted = self._extractor.stream(images)
        for number in itertools.count():
            if not (group := list(itertools.islice(extracted, BATCH))):
                return
            good = [item.regions for item in group if isinstance(item, Extracted)]
            batch = {  # Rounded to float16, like the records that the model was trained on.
                branch: tf.constant(np.array([regions[f"{branch}_features"] for regions in good], np.float16))
                for branch in self.model.branches
            }
            outputs = self._decoders[choice](batch, (seed, number))
            for item in group:
                yield item if isinstance(item, UserError) else self._description(item, next(outputs))

    def _description(self, item: Extracted, output: dict[str, np.ndarray]) -> Description:
        vocabulary, boxes = self._run.vocabulary, item.regions.get("boxes")
        attention = {
            field.name: output[field.name] for field in dataclasses.fields(Description) if field.name in output
        }
        return Description(
            vocabulary.decode(output["tokens"]),
            [vocabulary.words[token] for token in output["tokens"]],
            item.pixels,
            boxes=None if boxes is None else boxes[: self._run.config.model.objects],
            **attention,
        )


def _raising(result: Description | UserError) -> Description:
    if isinstance(result, UserError):
        raise result
    return result
