"""The interface of a family of pretrained captioners. `hierattn/pretrained.py` finds the families."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from hierattn.config.schema import Model
from hierattn.hub import ModelFolder, Repository
from hierattn.models.base import CaptionModel, Dimensions
from hierattn.models.encoder import Encoder
from hierattn.models.precision import Precision
from hierattn.text.subwords import Tokenizer


class PretrainedModel(ABC):
    """One checkpoint of a family. It reads its files only when they are needed."""

    #: The family's name, which begins the name of each of its presets.
    family: str
    #: The `model_type` in the config.json of a folder that the family reads.
    model_type: str
    presets: Mapping[str, Repository]
    #: The preset that the family's name alone stands for.
    default_preset: str
    #: The instruction that it gets when the user gives none.
    default_prompt: str

    def __init__(self, name: str, source: Repository | ModelFolder) -> None:
        """`name` is the preset's, or the folder's absolute path."""
        self.name, self.source = name, source

    def identity(self) -> dict[str, str]:
        """What records and runs store, so that features and adapters never meet another checkpoint."""
        return {"kind": self.family, **self.source.identity()}

    @abstractmethod
    def feature_width(self) -> int:
        """The width of the regions that its encoder gives."""

    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @abstractmethod
    def build_encoder(self, precision: Precision) -> Encoder: ...

    @abstractmethod
    def build_captioner(self, settings: Model, dimensions: Dimensions, seed: int = 0) -> CaptionModel:
        """With the checkpoint's weights, and adapters of `settings.rank` that change nothing until they are trained."""
