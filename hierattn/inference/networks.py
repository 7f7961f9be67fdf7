"""A run's captioner as something that starts sessions: on the engine where it can be, and else on TensorFlow."""

import dataclasses
import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hierattn import pretrained
from hierattn.console import say
from hierattn.decoding.search import Session
from hierattn.encoders.settings import runs_on_engine, specs
from hierattn.engine import library
from hierattn.engine.cache import CannotConvert, cached_network
from hierattn.engine.graph import Graph, Runnable
from hierattn.engine.processor import has_bfloat16
from hierattn.errors import UserError
from hierattn.inference.sessions import Chat, ChatSession, RecurrentSession
from hierattn.runs.run import Run
from hierattn.runtime import import_tensorflow_quietly

if TYPE_CHECKING:
    from hierattn.models.base import CaptionModel


@dataclass(frozen=True)
class Subject:
    """One image, as a captioner is given it."""

    regions: dict[str, np.ndarray]  # For each branch, `[region, width]`.
    prompt: str | None = None  # In the place of the run's own.
    #: The rows and columns of the tiles, whose regions come before those of the whole picture.
    tiles: tuple[int, int] = (0, 0)
    vector: np.ndarray | None = field(default=None, repr=False)  # SigLIP's, for a run that has neighbours.
    seed: tuple[int, ...] = (0,)  # It decides the picture's samples.


def uses_engine(run: Run) -> bool:
    """A user's own captioner stays on TensorFlow, and so does one whose encoders need TensorFlow anyway."""
    data, model = run.config.data, run.config.model
    encoders = specs(data, model.branches).values()
    return library.is_preferred() and not model.code and all(runs_on_engine(x, data.precision) for x in encoders)


def load_keras_model(run: Run, phase: str | None) -> "CaptionModel":
    import_tensorflow_quietly()
    from hierattn.runs.restoring import load_captioner

    return load_captioner(run, phase)


def _trace(run: Run, model: "CaptionModel") -> Sequence[Graph]:
    """A pretrained captioner has one graph, unless a user has changed it. Any other captioner has two."""
    if run.is_adapted:
        if graph := pretrained.find(run.config.model.kind).trace_captioner(model):
            return [graph]
        say(f"{type(model).__name__} has been changed, so it runs without its faster, fused implementation.")
    from hierattn.inference.graphs import trace_recurrent

    return trace_recurrent(model)


class CaptionNetworks:
    def __init__(self, run: Run, graphs: Sequence[Runnable]) -> None:
        self.run, self.graphs = run, graphs
        self.banned: list[int] = graphs[-1].about["banned"]

    @classmethod
    def of_model(cls, run: Run, model: "CaptionModel") -> "CaptionNetworks":
        """On TensorFlow, with the weights that the model has at each call."""
        return cls(run, _trace(run, model))

    @classmethod
    def load(cls, run: Run, phase: str | None = None) -> "CaptionNetworks":
        if uses_engine(run):
            try:
                return cls._on_engine(run, phase)
            except CannotConvert as error:
                say(f"The captioner runs on TensorFlow, since {error}.")
        return cls.of_model(run, load_keras_model(run, phase))

    @classmethod
    def _on_engine(cls, run: Run, phase: str | None) -> "CaptionNetworks":
        settings, weights = run.config.model, run.weights("captioner", phase)
        identity: list[Any] = [run.encoders, {name: zlib.crc32(x.tobytes()) for name, x in weights.items()}]

        @functools.cache
        def graphs() -> Sequence[Graph]:
            model = load_keras_model(run, phase)
            if run.is_adapted:
                model.merge_adapters()
                if not (graph := pretrained.find(settings.kind).trace_captioner(model)):
                    raise CannotConvert("its Keras model differs from the fused one that the engine runs")
                return [graph]
            return _trace(run, model)

        if run.is_adapted:
            precision = run.config.data.precision
            precision = "float32" if precision == "bfloat16" and not has_bfloat16() else precision
            identity.append(pretrained.find(settings.kind).config_digest())
            network = cached_network("the language model", identity, precision, lambda: graphs()[0])
            network.prepare()
            return cls(run, [network])
        # The papers' captioners take little time beside their encoders, so they stay exact.
        identity += [dataclasses.asdict(settings), run.config.text.unknown]
        encode = cached_network("the captioner's memory", identity, "float32", lambda: graphs()[0])
        return cls(run, [encode, cached_network("the captioner's step", identity, "float32", lambda: graphs()[1])])

    def start(self, subjects: Sequence[Subject]) -> Session:
        if len(self.graphs) == 1 or any(subject.prompt or any(subject.tiles) for subject in subjects):
            return self.start_chats(subjects)
        regions = [np.array([x.regions[name] for x in subjects], np.float32) for name in self.run.config.model.branches]
        return RecurrentSession(self.graphs[0], self.graphs[1], regions)

    def start_chats(self, subjects: Sequence[Subject]) -> ChatSession:
        if len(self.graphs) > 1:
            raise UserError("other prompts, tiles and checking need the fused model; make your change in fused.py too")
        chats, room = list(map(self._chat, subjects)), self.graphs[0].about["longest_prompt"]
        if (longest := max(len(chat.tokens) for chat in chats)) > room:
            raise UserError(f"the prompt and the picture take {longest:,} tokens, over the limit of {room:,}")
        return ChatSession(self.graphs[0], chats)

    def _chat(self, subject: Subject) -> Chat:
        settings, regions, (rows, columns) = self.run.config.model, subject.regions["global"], subject.tiles
        base, per_tile = pretrained.find(settings.kind), len(regions) // (rows * columns + 1)
        tokens = base.chat(subject.prompt or settings.prompt or base.default_prompt, per_tile, rows, columns)
        return Chat(tokens, regions, per_tile)

    def prompt_tokens(self, subject: Subject) -> int:
        """How much the captioner reads before it writes, with each region as one token."""
        return len(self._chat(subject).tokens) if self.run.is_adapted else sum(map(len, subject.regions.values()))
