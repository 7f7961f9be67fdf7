"""A captioner as something that starts sessions: on the engine where it can be, and else on TensorFlow."""

import dataclasses
import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hierattn.app.captioning.search import Session
from hierattn.app.captioning.sessions import Chat, ChatSession, RecurrentSession
from hierattn.app.engine import library
from hierattn.app.engine.cache import CannotConvert, cached_network
from hierattn.app.pretrained import finding
from hierattn.config.models import AdapterSettings, OutsideModelSettings
from hierattn.data.encoders.settings import runs_on_engine
from hierattn.models.graph import Graph, GraphInParts, Runnable
from hierattn.runs.source import CaptionerSource
from hierattn.system.console import say
from hierattn.system.errors import UserError
from hierattn.system.processor import has_bfloat16
from hierattn.system.runtime import import_tensorflow_quietly

if TYPE_CHECKING:
    from hierattn.models.base import CaptionModel


@dataclass(frozen=True)
class Subject:
    """One image, as a captioner is given it."""

    regions: dict[str, np.ndarray]  # For each branch, `[region, width]`.
    prompt: str | None = None  # In the place of the captioner's own.
    #: The rows and columns of the tiles, whose regions come before those of the whole picture.
    tiles: tuple[int, int] = (0, 0)
    vector: np.ndarray | None = field(default=None, repr=False)  # SigLIP's, for a run that has neighbours.
    seed: tuple[int, ...] = (0,)  # It decides the picture's samples.


class CaptionNetworks:
    """Any captioner, as two graphs: one encodes an image, and the other takes a step."""

    #: True if it keeps keys and values for every token, so that its memory grows with a caption's length.
    caches_tokens = False
    #: For an export: the names of the graphs, and the script that runs them.
    names: Sequence[str] = ("memory", "step")
    script = "recurrent.py"

    def __init__(self, source: CaptionerSource) -> None:
        self.source = source
        self.graphs: Sequence[Runnable] = ()

    @property
    def banned(self) -> list[int]:
        return self.graphs[-1].about["banned"]

    def trace(self, model: "CaptionModel") -> Sequence[Graph]:
        from hierattn.app.captioning.graphs import trace_recurrent

        return trace_recurrent(model)

    def convert(self, identity: list[Any], phase: str | None) -> Sequence[Runnable]:
        """The papers' captioners take little time beside their encoders, so they stay exact."""
        graphs = functools.cache(lambda: self.trace(load_keras_model(self.source, phase)))
        config = self.source.config
        identity = [*identity, dataclasses.asdict(config.model), config.text.unknown]
        encode = cached_network("the captioner's memory", identity, "float32", lambda: graphs()[0])
        return encode, cached_network("the captioner's step", identity, "float32", lambda: graphs()[1])

    def start(self, subjects: Sequence[Subject]) -> Session:
        branches = self.source.config.model.branches
        regions = [np.array([subject.regions[name] for subject in subjects], np.float32) for name in branches]
        return RecurrentSession(self.graphs[0], self.graphs[1], regions)

    def prompt_tokens(self, subject: Subject) -> int:
        """How much the captioner reads before it writes, with each region as one token."""
        return sum(map(len, subject.regions.values()))


class ChatNetworks(CaptionNetworks):
    """A pretrained captioner, as the one graph that its family traces. Once changed, it has the usual two."""

    caches_tokens, names, script = True, ("language",), "chat.py"

    def __init__(self, source: CaptionerSource) -> None:
        super().__init__(source)
        assert isinstance(source.config.model, AdapterSettings)
        self.base = finding.find(source.config.model.kind)
        self.prompt = source.config.model.prompt or self.base.default_prompt

    def trace(self, model: "CaptionModel") -> Sequence[Graph]:
        if graph := self.base.trace_captioner(model):
            return [graph]
        say(f"{type(model).__name__} has been changed, so it runs without its faster, fused implementation.")
        return super().trace(model)

    def convert(self, identity: list[Any], phase: str | None) -> Sequence[Runnable]:
        def trace() -> GraphInParts:
            self.base.check_is_base_of(self.source)
            adapters = self.source.weights("captioner", phase)
            if not (graph := self.base.trace_for_engine(self.source.dimensions, adapters)):
                raise CannotConvert("its Keras model differs from the fused one that the engine runs")
            return graph

        precision = self.source.config.data.precision
        precision = "float32" if precision == "bfloat16" and not has_bfloat16() else precision
        network = cached_network("the language model", [*identity, self.base.config_digest()], precision, trace)
        network.prepare()
        return [network]

    def start(self, subjects: Sequence[Subject]) -> Session:
        if len(self.graphs) == 1 or any(subject.prompt or any(subject.tiles) for subject in subjects):
            return self.start_chats(subjects)
        return super().start(subjects)

    def start_chats(self, subjects: Sequence[Subject]) -> ChatSession:
        if len(self.graphs) > 1:
            raise UserError("other prompts, tiles and checking need the fused model; make your change in fused.py too")
        chats, room = list(map(self._chat, subjects)), self.graphs[0].about["longest_prompt"]
        if (longest := max(len(chat.tokens) for chat in chats)) > room:
            raise UserError(f"the prompt and the picture take {longest:,} tokens, over the limit of {room:,}")
        return ChatSession(self.graphs[0], chats)

    def _chat(self, subject: Subject) -> Chat:
        regions, (rows, columns) = subject.regions["global"], subject.tiles
        per_tile = len(regions) // (rows * columns + 1)
        return Chat(self.base.chat(subject.prompt or self.prompt, per_tile, rows, columns), regions, per_tile)

    def prompt_tokens(self, subject: Subject) -> int:
        return len(self._chat(subject).tokens)


def uses_engine(source: CaptionerSource) -> bool:
    """A user's own captioner stays on TensorFlow, and so does one whose encoders need TensorFlow anyway."""
    data, model = source.config.data, source.config.model
    are_on_engine = all(
        runs_on_engine(x, data.precision) for name, x in data.encoders.items() if name in model.branches
    )
    return library.is_preferred() and are_on_engine and not isinstance(model, OutsideModelSettings)


def load_keras_model(source: CaptionerSource, phase: str | None) -> "CaptionModel":
    import_tensorflow_quietly()
    from hierattn.runs.restoring import load_captioner

    return load_captioner(source, phase)


def _networks_for(source: CaptionerSource) -> CaptionNetworks:
    return ChatNetworks(source) if source.family.takes_prompts else CaptionNetworks(source)


def networks_of_model(source: CaptionerSource, model: "CaptionModel") -> CaptionNetworks:
    """On TensorFlow, with the weights that the model has at each call."""
    networks = _networks_for(source)
    networks.graphs = networks.trace(model)
    return networks


def load_networks(source: CaptionerSource, phase: str | None = None) -> CaptionNetworks:
    if uses_engine(source):
        networks, weights = _networks_for(source), source.weights("captioner", phase)
        identity = [source.encoders, {name: zlib.crc32(x.tobytes()) for name, x in weights.items()}]
        try:
            networks.graphs = networks.convert(identity, phase)
            return networks
        except CannotConvert as error:
            say(f"The captioner runs on TensorFlow, since {error}.")
    return networks_of_model(source, load_keras_model(source, phase))
