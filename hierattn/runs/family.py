"""What a run asks of its kind of captioner. The application gives other answers for a pretrained one."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.config.models import MODELS, AdapterSettings, ModelSettings
from hierattn.config.schema import Config
from hierattn.config.trees import Tree
from hierattn.data.encoders.settings import find_pretrained
from hierattn.data.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from hierattn.models.base import CaptionModel
    from hierattn.runs.decoder import BatchDecoder
    from hierattn.runs.source import CaptionerSource


class Family:
    """The captioners that learn from nothing: the papers', and a user's own. It imports TensorFlow only when asked."""

    #: Whether training ends by writing a SavedModel.
    is_exported_by_training = True
    #: The most images whose validation loss is taken at once, if `evaluation.batch_size` would need too much memory.
    largest_loss_batch: int | None = None
    #: Whether it follows an instruction in words.
    takes_prompts = False

    def own_settings(self) -> Tree:
        """Settings that override the data file's."""
        return {}

    def settle(self, config: Config, given: Collection[str]) -> Config:
        """Fills in what follows from the other settings. `given` has the keys that a file or the command sets."""
        steps = max(config.decoding.max_steps, 0 if "decoding.max_steps" in given else config.text.max_words + 10)
        return dataclasses.replace(config, decoding=dataclasses.replace(config.decoding, max_steps=steps))

    def check(self, config: Config) -> None:
        """Refuses settings that this family cannot be trained with."""

    def warnings_about(self, config: Config) -> list[str]:
        if config.decoding.max_steps > config.text.max_words:
            return []
        return [
            f"Warning: captions will be cut off at decoding.max_steps={config.decoding.max_steps} tokens, though "
            f"training takes those of text.max_words={config.text.max_words}."
        ]

    def build_vocabulary(self, captions: Sequence[str], config: Config, base: Vocabulary | None) -> Vocabulary:
        """The words of `base` keep their ids."""
        return Vocabulary.build(captions, config.text, base)

    def read_vocabulary(self, path: Path, config: Config) -> Vocabulary:
        return Vocabulary.load(path, config.text)

    def build(self, source: "CaptionerSource", settings: ModelSettings, seed: int, precision: str) -> "CaptionModel":
        """The model, with the weights that training starts from."""
        from hierattn.models.build import build_captioner

        return build_captioner(settings, source.dimensions, seed)

    def validation_decoder(self, source: "CaptionerSource", model: "CaptionModel") -> "BatchDecoder":
        """It decodes with the weights that the model has at each call."""
        from hierattn.runs.decoder import Decoder

        return Decoder(source, model, source.decoding)

    def decoder_before_training(self, source: "CaptionerSource") -> "BatchDecoder | None":
        """None if the model can caption nothing before it is trained."""
        return None


def family_of(kind: str) -> Family:
    return find_pretrained(kind, "model.kind") if MODELS.class_of(kind) is AdapterSettings else Family()
