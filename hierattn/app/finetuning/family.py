"""A pretrained captioner, as the library's `Family` and as the source of an encoder."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.app.pretrained import finding
from hierattn.app.pretrained.base import PretrainedModel
from hierattn.app.pretrained.subwords import SubwordVocabulary
from hierattn.config.models import AdapterSettings, ModelSettings
from hierattn.config.schema import Config
from hierattn.config.trees import Tree
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.runs.family import Family
from hierattn.runs.source import CaptionerSource
from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.models.base import CaptionModel
    from hierattn.runs.decoder import BatchDecoder


class PretrainedFamily(Family):
    """It brings its own encoder and vocabulary, and a run trains only its adapters."""

    is_exported_by_training = False  # A SavedModel must hold the whole base model, so only `export` writes one.
    largest_loss_batch = 4  # Its vocabulary is large, and its logits take much memory.
    takes_prompts = True

    def __init__(self, base: PretrainedModel) -> None:
        self.base = base
        self.name, self.identity, self.build_encoder = base.name, base.identity, base.build_encoder

    def own_settings(self) -> Tree:
        return {"data": {"global_encoder": {"kind": self.name}}, "model": {"prompt": self.base.default_prompt}}

    def settle(self, config: Config, given: Collection[str]) -> Config:
        """A family's name is spelt out as its preset, so that a run keeps its model if the default changes."""
        return dataclasses.replace(config, model=dataclasses.replace(config.model, kind=self.name))

    def check(self, config: Config) -> None:
        assert isinstance(config.model, AdapterSettings)
        if config.data.layout != "records" and (encoder := config.data.global_encoder.kind) != self.name:
            raise UserError(f"{self.name} needs its own encoder, not {encoder}; leave data.global_encoder.kind unset")
        if not config.model.rank:
            raise UserError("model.rank must be at least 1, as the adapters are all that is trained")
        if config.text.unknown or config.model.word_prior:
            raise UserError(f"{self.name} has its own vocabulary, so text.unknown and model.word_prior must be false")

    def warnings_about(self, config: Config) -> list[str]:
        return []

    def build_vocabulary(self, captions: Sequence[str], config: Config, base: Vocabulary | None) -> Vocabulary:
        return SubwordVocabulary(self.base.tokenizer, config.text).fitted_to(captions)

    def read_vocabulary(self, path: Path, config: Config) -> Vocabulary:
        return SubwordVocabulary(self.base.tokenizer, config.text, SubwordVocabulary.stored_limit(path))

    def build(self, source: CaptionerSource, settings: ModelSettings, seed: int, precision: str) -> "CaptionModel":
        assert isinstance(settings, AdapterSettings)
        self.base.check_is_base_of(source)
        return self.base.build_captioner(settings, source.dimensions, seed, precision)

    def validation_decoder(self, source: CaptionerSource, model: "CaptionModel") -> "BatchDecoder":
        from hierattn.app.captioning import networks, scoring, style, writer

        own = writer.Writer([networks.networks_of_model(source, model)])
        return scoring.SearchDecoder(own, style.choose_style(source, beam=source.decoding.beam))

    def decoder_before_training(self, source: CaptionerSource) -> "BatchDecoder":
        """The model as `caption` runs it, on the run's features and with any prompt of the user's."""
        from hierattn.app.captioning import scoring, sources, style

        assert isinstance(source.config.model, AdapterSettings)
        prompt = None if source.config.model.prompt == self.base.default_prompt else source.config.model.prompt
        untrained = sources.untrained(self.name, prompt, source.config.data.precision)
        return scoring.open_decoder([untrained], [None], style.choose_style(untrained))


def find_family(name: str, setting: str) -> PretrainedFamily:
    return PretrainedFamily(finding.find(name, setting))
