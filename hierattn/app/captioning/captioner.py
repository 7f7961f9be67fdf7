"""Captioning photographs with a trained run."""

import collections
import dataclasses
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

import numpy as np

from hierattn.app.captioning.blank import caption_if_blank
from hierattn.app.captioning.description import Description
from hierattn.app.captioning.networks import (
    Subject,
    load_keras_model,
    load_networks,
    networks_of_model,
    uses_engine,
)
from hierattn.app.captioning.sources import open_source
from hierattn.app.captioning.style import Length, Style, choose_style
from hierattn.app.captioning.writer import BATCH, Writer, check_ensemble
from hierattn.app.pretrained import finding
from hierattn.app.pretrained.neighbours import load_neighbours
from hierattn.app.pretrained.vectors import grid_has_vector, vector_in_grid
from hierattn.config.validation import Between, Prompt, check_value
from hierattn.data.encoders.extractor import Extracted, Extractor
from hierattn.data.encoders.identity import describe_encoders, identities, same_encoders
from hierattn.data.encoders.matcher import VECTOR, Matcher
from hierattn.data.images.identity import pixel_digest
from hierattn.data.images.pixels import Picture, load_image, shrink
from hierattn.data.text.cleaning import clean_caption
from hierattn.data.text.tokens import END
from hierattn.metrics.confidence import confidence, surprisal
from hierattn.plots.views import by_word, grid_view
from hierattn.runs.source import CaptionerSource
from hierattn.system.console import say
from hierattn.system.errors import UserError
from hierattn.system.runtime import share_one_heap, start_on_device

if TYPE_CHECKING:
    from hierattn.models.base import CaptionModel

Result = TypeVar("Result")
Seen = tuple[Extracted, Subject]
#: The tiles along a picture's longer side: as in the model's own processor, and the most that it has tokens for.
USUAL_TILES, MOST_TILES = 4, 6
#: The longer side of the pictures that are kept for pages and attention maps.
SHOWN = 480
ONLY_SCENES = (
    "This run knows only drawn scenes of coloured shapes, and will describe any photograph as one. "
    "For photographs, use smolvlm in its place: hierattn caption smolvlm PHOTOS"
)


def check_encoders_available(source: CaptionerSource) -> None:
    if source.config.data.layout == "scenes":
        say(ONLY_SCENES)
    if any(identity["kind"] == "imported" for identity in source.encoders.values()):
        raise UserError(
            f"{source.folder} was trained on imported features, so it has no encoder for photographs; "
            "give features to its SavedModel's from_features"
        )
    present = identities(source.config.data, source.encoders)
    if not same_encoders(present, source.encoders):
        raise UserError(
            f"{source.folder} was trained with the encoders ({describe_encoders(source.encoders)}), "
            f"and finds ({describe_encoders(present)})"
        )


def announce_device(source: CaptionerSource) -> None:
    """For a command. TensorFlow is started only if the run needs it."""
    if uses_engine(source):
        share_one_heap()
        say(f"Device: CPU ({os.cpu_count()} cores), with OpenVINO")
    else:
        start_on_device()


class Captioner:
    """A run's captioner with its own encoders. Make one with `load`."""

    def __init__(
        self, source: CaptionerSource, phase: str | None = None, others: Sequence[CaptionerSource] = ()
    ) -> None:
        """With `others`, it is the ensemble of all the runs."""
        check_ensemble([source, *others])
        check_encoders_available(source)
        self.source, self._phase = source, phase or source.final_phase
        # In a first use, the encoder is converted before the captioner has taken any memory.
        self._extractor = Extractor.for_data(source.config.data, source.config.model.branches)
        members = [load_networks(each, phase or each.final_phase) for each in (source, *others)]
        self._writer = Writer(members, load_neighbours(source, self._phase))
        self._halfway = source.halfway_surprisal(self._phase)
        # A pretrained tokenizer is slow to read, so that goes on while the first picture is in the encoder.
        pool = ThreadPoolExecutor(1)
        pool.submit(lambda: source.vocabulary.pieces)
        pool.shutdown(wait=False)

    @classmethod
    def load(
        cls,
        run: str | Path | Sequence[str | Path],
        phase: str | None = None,
        *,
        trust_code: bool = False,
        prompt: str | None = None,
    ) -> "Captioner":
        """A run folder; a pretrained model, as a preset such as "smolvlm" or as a folder; or a list, for an ensemble.

        `phase` chooses whose best weights to use, `trust_code` lets the run import outside classes, and `prompt`
        replaces a pretrained model's instruction.
        """
        sources = [
            open_source(name, trust_code, prompt) for name in ([run] if isinstance(run, str | os.PathLike) else run)
        ]
        if not sources:
            raise UserError("an ensemble needs at least one run")
        return cls(sources[0], phase, sources[1:])

    @functools.cached_property
    def model(self) -> "CaptionModel":
        """The Keras model. Whoever asks for it may change it, so from then on it is the one that captions."""
        model, (_, *others) = load_keras_model(self.source, self._phase), self._writer.members
        self._writer = Writer([networks_of_model(self.source, model), *others], self._writer.neighbours)
        return model

    @functools.cached_property
    def _vectors(self) -> Extractor:
        return Matcher(self.source.config.data.precision).picture_extractor

    def caption(self, images: Picture | Iterable[Picture], **decoding: Any) -> str | list[str]:
        """The caption of a path, Pillow image or array; or a list of captions for several.

        It takes the keywords of `describe`. For several pictures, `prompt` may be a list with one for each.
        """
        if isinstance(images, Picture) and not (isinstance(images, np.ndarray) and images.ndim == 4):
            return _raising(next(self.stream([images], **decoding))).caption
        return [_raising(result).caption for result in self.stream(images, **decoding)]  # type: ignore[arg-type]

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
        seed: int | None = None,
        prefix: str = "",
        prepend: str = "",
        num: int = 1,
        prompt: str | None = None,
        length: Length | None = None,
        max_words: int | None = None,
        detail: bool | int = False,
    ) -> Description:
        """One picture's caption with its attention. A picture that cannot be read raises `UserError`."""
        results = self.stream(
            [image],
            beam=beam,
            sample=sample,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            prefix=prefix,
            prepend=prepend,
            num=num,
            prompt=prompt,
            length=length,
            max_words=max_words,
            detail=detail,
            shown=None,
        )
        return _raising(next(results))

    def stream(
        self,
        images: Iterable[Picture],
        seed: int | None = None,
        shown: int | None = SHOWN,
        detail: bool | int = False,
        prompt: str | Sequence[str] | None = None,
        prepend: str = "",
        before_step: Callable[[], None] = lambda: None,
        **choices: Any,
    ) -> Iterator[Description | UserError]:
        """For each picture in turn its `Description`, or the error that says why it cannot be read.

        It takes the keywords of `describe`. The results' pictures are shrunk to `shown` pixels on their longer side.
        `before_step` is called before each step of decoding, and may raise an exception to stop the work.
        """
        prompts, prepend = None, clean_caption(prepend, "prepend")
        if isinstance(prompt, list | tuple):
            images, prompts = list(images), check_value(list[Prompt], list(prompt), "prompt")
            if len(prompts) != len(images):
                raise UserError(f"there are {len(prompts):,} prompts for {len(images):,} pictures")
            prompt = prompts[0] if prompts else None
        style = choose_style(self.source, prompt=cast(str | None, prompt), **choices)
        seen = self._in_tiles(images, shown, detail, before_step) if detail else self._whole(images, shown, style)
        # Another kind of iterable may have to stay in its own thread, as a database's cursor does.
        if isinstance(images, list) and len(images) > BATCH and not detail:
            seen = _read_ahead(seen, BATCH)
        own_prompts = iter(prompts) if prompts else itertools.repeat(style.prompt)
        repeats: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

        def seed_for(picture: Extracted) -> tuple[int, ...]:
            """Other pictures have no say in a picture's samples. Without a seed, each repeat of it gets others."""
            repeat = next(repeats[picture.digest]) if seed is None else 0
            return seed or 0, int(picture.digest, 16), repeat

        while group := list(itertools.islice(seen, 1 if detail else self._writer.batch_size(style))):
            subjects = [
                dataclasses.replace(item[1], prompt=text, seed=seed_for(item[0]))
                for item, text in zip(group, own_prompts, strict=False)
                if not isinstance(item, UserError)
            ]
            written = zip(subjects, self._writer.write(subjects, style, before_step), strict=True)
            while group:
                item = group.pop(0)
                yield item if isinstance(item, UserError) else self._best(item[0], *next(written), style, prepend)

    def _best(
        self, item: Extracted, subject: Subject, outputs: list[dict[str, np.ndarray]], style: Style, prepend: str
    ) -> Description:
        """The first of a picture's captions, with the others that differ from it."""
        distinct: dict[str, Description] = {}
        for output in outputs:
            found = self._description(item, output, len(style.prefix))
            distinct.setdefault(found.caption, found)
        captions = list(distinct.values())[: style.num]
        if plain := caption_if_blank(item.pixels):
            captions = [captions[0].replaced_by(f"{self.source.vocabulary.decode(style.prefix)} {plain}")]
        first, *others = [found.preceded_by(prepend) for found in captions] if prepend else captions
        read = self._writer.members[0].prompt_tokens(subject)
        return dataclasses.replace(first, alternatives=tuple(others), prompt_tokens=read)

    def _whole(self, images: Iterable[Picture], shown: int | None, style: Style) -> Iterator[Seen | UserError]:
        extractor, config = self._extractor, self.source.config
        is_in_grid = "global" in config.model.branches and grid_has_vector(config.data.global_encoder)
        needs_vector = self._writer.needs_vectors(style)
        if needs_vector and not is_in_grid:
            extractor = extractor.beside(self._vectors)
        for item in extractor.stream(images, shown):
            if isinstance(item, UserError):
                yield item
                continue
            # They are rounded to float16, like the records that the model was trained on.
            regions = {x: item.regions[f"{x}_features"].astype(np.float16) for x in config.model.branches}
            vector = None
            if needs_vector:
                vector = vector_in_grid(regions["global"]) if is_in_grid else item.regions[VECTOR][0]
            yield item, Subject(regions, vector=vector)

    def _in_tiles(
        self, images: Iterable[Picture], shown: int | None, detail: bool | int, before_step: Callable[[], None]
    ) -> Iterator[Seen | UserError]:
        if not self.source.family.takes_prompts:
            raise UserError(
                f"detail is for a pretrained captioner and runs made from one, not for {self.source.folder}"
            )
        base = finding.find(self.source.config.model.kind)
        across = check_value(Annotated[int, Between(2, MOST_TILES)], USUAL_TILES if detail is True else detail, "tiles")
        for image in images:
            try:
                pixels = load_image(image)
            except UserError as error:
                yield error
                continue
            tiles = base.tiles(pixels, across)
            found = []
            for item in self._extractor.stream(tiles.pictures, 1):
                before_step()
                found.append(_raising(item).regions["global_features"])
            subject = Subject({"global": np.concatenate(found)}, tiles=(tiles.rows, tiles.columns))
            yield Extracted(shrink(pixels, shown) if shown else pixels, {}, pixel_digest(pixels)), subject

    def _description(self, item: Extracted, output: dict[str, np.ndarray], given: int) -> Description:
        vocabulary, boxes = self.source.vocabulary, item.regions.get("boxes")
        words, attention = by_word(vocabulary, output)
        surprise = surprisal(output["tokens"].tolist(), output["log_probability"].tolist(), given)
        return Description(
            vocabulary.decode(output["tokens"]),
            words,
            item.pixels,
            attention.get("global_attention"),
            attention.get("local_attention"),
            attention.get("sentinel"),
            None if boxes is None else boxes[: self.source.config.model.objects_read],
            float(confidence(surprise, self._halfway)),
            bool(output["tokens"][-1] != END),
            given_words=len(vocabulary.group(output["tokens"][:given].tolist())) if given else 0,
            caption_tokens=len(output["tokens"]),
            view=grid_view(self.source.encoders, item.pixels),
        )


def _read_ahead(results: Iterator[Result], count: int) -> Iterator[Result]:
    """The encoders work on the next pictures while the captioner, whose steps leave a core idle, writes."""
    pool = ThreadPoolExecutor(1)
    try:
        waiting = collections.deque(pool.submit(next, results, None) for _ in range(count))
        while (result := waiting.popleft().result()) is not None:
            waiting.append(pool.submit(next, results, None))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def _raising(result: Result | UserError) -> Result:
    if isinstance(result, UserError):
        raise result
    return result
