"""Where a captioner comes from: a run, or in the application a pretrained model."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.config.schema import Config, Decoding
from hierattn.data.datasets.stored_split import NOTHING_STORED, StoredSplit
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.metrics.confidence import USUAL_HALFWAY
from hierattn.runs.arrays import Arrays
from hierattn.runs.family import Family, family_of
from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.models.base import Dimensions


@dataclass(frozen=True)
class CaptionerSource:
    """All that building a captioner and decoding with it needs."""

    folder: Path  # It is named after this, and its exports and results go there.
    config: Config
    vocabulary: Vocabulary
    encoders: dict[str, dict]  # Each branch's identity, as in the records.
    widths: dict[str, int]
    #: True if the user has replaced its prompt for this command.
    has_other_prompt: bool = field(default=False, kw_only=True)

    @functools.cached_property
    def family(self) -> Family:
        return family_of(self.config.model.kind)

    @property
    def dimensions(self) -> "Dimensions":
        from hierattn.models.base import Dimensions

        return Dimensions(len(self.vocabulary), self.widths, self.config.text.unknown)

    @property
    def decoding(self) -> Decoding:
        return self.config.decoding

    @property
    def split(self) -> StoredSplit:
        """Which split each of its images is in. A model that was not trained here has no images."""
        return NOTHING_STORED

    @property
    def final_phase(self) -> str | None:
        """The phase that captions new photographs, if it is not the default one."""
        return None

    def weights(self, network: str, phase: str | None = None) -> Arrays:
        """The weights that training has given to the "captioner" or the "discriminator"."""
        if phase:
            raise UserError(f"{self.config.model.kind} is not trained here, so it has no phase {phase}")
        return {}

    def halfway_surprisal(self, phase: str | None = None) -> float:
        """The surprisal at which half of that phase's captions have an error."""
        return USUAL_HALFWAY

    def captions_file(self, name: str) -> Path:
        """The file to which `evaluate` writes its captions."""
        path = self.folder / "results" / f"{name}.json"
        if not path.parent.resolve().is_relative_to(self.folder.resolve()):
            raise UserError(f"{path.parent} is a link that leads out of the run; choose a place with --out")
        return path
