"""Captioning photographs with a trained run."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.console import say
from hierattn.encoders.extractor import Extracted, Extractor
from hierattn.encoders.identity import describe_encoders, identities, same_encoders
from hierattn.errors import UserError
from hierattn.images.pixels import Picture
from hierattn.inference.decoder import Decoder, by_word, choose_decoder
from hierattn.metrics.confidence import confidence, surprisal
from hierattn.models.selection import flat_captioner
from hierattn.runs.pretrained import open_run
from hierattn.runs.restoring import load_captioner
from hierattn.runs.run import Run
from hierattn.text.cleaning import clean_caption
from hierattn.text.tokens import END

BATCH, MAX_CAPTIONS = 16, 50
#: The longer side of the pictures that are kept for pages and attention maps.
SHOWN = 480
ONLY_SCENES = (
    "This run knows only drawn scenes of coloured shapes, and will describe any photograph as one. "
    "For photographs, use smolvlm in its place: hierattn caption smolvlm PHOTOS"
)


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
    confidence: float = 1.0  # An estimate of the chance that the caption has no error.
    truncated: bool = False  # True if it reached the limit on length before its end.
    alternatives: tuple["Description", ...] = ()  # With `num`: other captions of the picture.
    given_words: int = 0  # How many of `words` are the prefix.


def check_encoders_available(run: Run) -> None:
    if run.config.data.layout == "scenes":
        say(ONLY_SCENES)
    if any(identity["kind"] == "imported" for identity in run.encoders.values()):
        raise UserError(
            f"{run.folder} was trained on imported features, so it has no encoder for photographs; "
            "give features to its SavedModel's from_features"
        )
    present = identities(run.config.data, run.encoders)
    if not same_encoders(present, run.encoders):
        raise UserError(
            f"{run.folder} was trained with the encoders ({describe_encoders(run.encoders)}), "
            f"and finds ({describe_encoders(present)})"
        )


class Captioner:
    """A run's captioner with its own encoders. Make one with `load`."""

    def __init__(self, run: Run, phase: str | None = None) -> None:
        check_encoders_available(run)
        self._run = run
        #: The Keras model.
        self.model = load_captioner(run, phase)
        self._halfway = run.halfway_surprisal(phase)
        self._extractor = Extractor.for_data(run.config.data, self.model.branches)
        flat = flat_captioner(self.model, run.config.runtime.fused, eager=True)
        # Each prefix has a decoder of its own, so only the latest are kept.
        self._decoders = functools.lru_cache(8)(functools.partial(Decoder, run, self.model, flat=flat))

    @classmethod
    def load(
        cls, run: str | Path, phase: str | None = None, *, trust_code: bool = False, prompt: str | None = None
    ) -> "Captioner":
        """A run folder; or a pretrained model, as a preset such as "smolvlm" or as a folder.

        `phase` chooses whose best weights to use, `trust_code` lets the run import outside classes, and `prompt`
        replaces a pretrained model's instruction.
        """
        return cls(open_run(run, trust_code, prompt), phase)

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
        prefix: str = "",
        num: int = 1,
    ) -> Description:
        """One picture's caption with its attention. A picture that cannot be read raises `UserError`."""
        results = self._stream(
            [image],
            beam=beam,
            sample=sample,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            prefix=prefix,
            num=num,
            shown=None,
        )
        return _raising(next(results))

    def _decoder(self, prefix: str = "", num: int = 1, **decoding: Any) -> tuple[Decoder, int, int]:
        """Returns the decoder, the number of captions that it gives for an image, and the prefix's length in tokens."""
        if not 1 <= num <= MAX_CAPTIONS:
            raise UserError(f"num must be from 1 to {MAX_CAPTIONS}, not {num}")
        settings, sample = choose_decoder(self._run.decoding, **decoding)
        given = clean_caption(prefix, "the prefix")
        beginning = tuple(self._run.vocabulary.encode_beginning(given)) if given else ()
        if len(beginning) >= settings.max_steps:
            raise UserError(f"the prefix leaves no room: captions end after {settings.max_steps} tokens")
        # Spare sequences are needed, since different tokens can spell the same caption.
        count = 1 if num == 1 else num * (4 if sample else 2)
        choice = settings, sample, count, beginning
        return self._decoders(*choice), count, len(beginning)

    def _stream(
        self, images: Iterable[Picture], seed: int = 0, num: int = 1, shown: int | None = SHOWN, **decoding: Any
    ) -> Iterator[Description | UserError]:
        decoder, count, given = self._decoder(num=num, **decoding)
        extracted = self._extractor.stream(images, shown)
        for number in itertools.count():
            if not (group := list(itertools.islice(extracted, max(1, min(BATCH, 64 // count))))):
                return
            good = [item.regions for item in group if isinstance(item, Extracted)]
            batch = {  # Rounded to float16, like the records that the model was trained on.
                branch: tf.constant(np.array([regions[f"{branch}_features"] for regions in good], np.float16))
                for branch in self.model.branches
            }
            outputs = decoder(batch, (seed, number))
            while group:
                if isinstance(item := group.pop(0), UserError):
                    yield item
                    continue
                distinct: dict[str, Description] = {}
                for output in itertools.islice(outputs, count):
                    found = self._description(item, output, given)
                    distinct.setdefault(found.caption, found)
                first, *others = distinct.values()
                yield dataclasses.replace(first, alternatives=tuple(others[: num - 1]))

    def _description(self, item: Extracted, output: dict[str, np.ndarray], given: int) -> Description:
        vocabulary, boxes = self._run.vocabulary, item.regions.get("boxes")
        words, attention = by_word(vocabulary, output)
        return Description(
            vocabulary.decode(output["tokens"]),
            words,
            item.pixels,
            attention.get("global_attention"),
            attention.get("local_attention"),
            attention.get("sentinel"),
            None if boxes is None else boxes[: self._run.config.model.objects],
            float(
                confidence(
                    surprisal(output["tokens"].tolist(), output["log_probability"].tolist(), given), self._halfway
                )
            ),
            bool(output["tokens"][-1] != END),
            given_words=len(vocabulary.group(output["tokens"][:given].tolist())) if given else 0,
        )


def _raising(result: Description | UserError) -> Description:
    if isinstance(result, UserError):
        raise result
    return result


def as_json(name: str, result: Description) -> dict[str, Any]:
    found: dict[str, Any] = {"image": name, "caption": result.caption, "confidence": round(result.confidence, 3)}
    if result.truncated:
        found["truncated"] = True
    if result.alternatives:
        found["captions"] = [result.caption, *(other.caption for other in result.alternatives)]
    return found
