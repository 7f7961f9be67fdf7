"""The interface of a family of pretrained captioners. `finding.py` finds the families."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hierattn.app.pretrained.subwords import Tokenizer
from hierattn.config.models import AdapterSettings
from hierattn.models.graph import Graph, GraphInParts
from hierattn.system import files
from hierattn.system.errors import UserError
from hierattn.system.hub import ModelFolder, Repository

if TYPE_CHECKING:
    from hierattn.models.base import CaptionModel, Dimensions
    from hierattn.models.encoder import Encoder
    from hierattn.models.precision import Precision
    from hierattn.runs.source import CaptionerSource

#: In a chat's tokens, this stands for one of the picture's regions.
IMAGE_TOKEN = -1


class Tiles(NamedTuple):
    pictures: list[np.ndarray]  # The tiles row by row, and then the whole picture.
    rows: int
    columns: int


class PretrainedModel(ABC):
    """One checkpoint of a family. It reads its files, and imports TensorFlow, only when they are needed."""

    #: The family's name, which begins the name of each of its presets.
    family: str
    #: The `model_type` in the config.json of a folder that the family reads.
    model_type: str
    presets: Mapping[str, Repository]
    #: The preset that the family's name alone stands for.
    default_preset: str
    #: The instruction that it gets when the user gives none.
    default_prompt: str
    #: The instructions for a "medium" and a "long" caption.
    length_prompts: Mapping[str, str]
    #: Untrained, and with no prompt from the user, its caption begins with one of these.
    first_words: tuple[str, ...] = ()

    def __init__(self, name: str, source: Repository | ModelFolder) -> None:
        """`name` is the preset's, or the folder's absolute path."""
        self.name, self.source = name, source

    def identity(self) -> dict[str, str]:
        """What records and runs store, so that features and adapters never meet another checkpoint."""
        return {"kind": self.family, **self.source.identity()}

    def check_is_base_of(self, run: "CaptionerSource") -> None:
        if not self.identity().items() <= (adapted := run.encoders["global"]).items():
            raise UserError(f"{run.folder} adapts {adapted}, and the base model here is {self.identity()}")

    def config_digest(self) -> str:
        return files.file_digest(self.source.file("config.json"))

    @abstractmethod
    def feature_width(self) -> int:
        """The width of the regions that its encoder gives."""

    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @abstractmethod
    def chat(self, prompt: str, regions: int, rows: int = 0, columns: int = 0) -> list[int]:
        """All the tokens before the answer, for a picture and its tiles that have `regions` regions each."""

    @abstractmethod
    def tiles(self, pixels: np.ndarray, across: int) -> Tiles: ...

    @abstractmethod
    def build_encoder(self, precision: "Precision") -> "Encoder": ...

    @abstractmethod
    def build_captioner(
        self, settings: AdapterSettings, dimensions: "Dimensions", seed: int = 0, precision: str = "float32"
    ) -> "CaptionModel":
        """With the checkpoint's weights, and adapters of `settings.rank` that change nothing until they are trained.

        `precision` is that of the products with its frozen weights.
        """

    @abstractmethod
    def trace_captioner(self, model: "CaptionModel") -> Graph | None:
        """The graph that a `ChatSession` drives, or None if it does not give this model's results."""

    @abstractmethod
    def trace_for_engine(self, dimensions: "Dimensions", adapters: Mapping[str, np.ndarray]) -> GraphInParts | None:
        """The same graph in parts, straight from the checkpoint, with any adapters added into its matrices."""

    @abstractmethod
    def peft_adapters(self, arrays: Mapping[str, np.ndarray], rank: int) -> tuple[dict, dict[str, np.ndarray]]:
        """A run's adapters as peft's config and weights."""
