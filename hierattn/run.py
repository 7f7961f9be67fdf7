"""A run directory, which describes itself. docs/runs.md gives its format."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from hierattn import files
from hierattn.config.convert import build, differences
from hierattn.config.schema import Config
from hierattn.data.vocabulary import Vocabulary
from hierattn.errors import UserError

FORMAT_VERSION = 1
DESCRIPTION = "run.json"
#: The fields of a `Run` that its description holds as they are.
STORED = ("encoders", "widths", "records", "fingerprint")

Arrays = dict[str, np.ndarray]


def read_description(folder: Path) -> dict[str, Any]:
    if not (folder / DESCRIPTION).is_file():
        raise UserError(f"{folder} is not a run directory: it has no {DESCRIPTION}")
    return files.read_versioned(folder / DESCRIPTION, FORMAT_VERSION, "config", *STORED)


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], note: str = "") -> None:
    if bad := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
        raise UserError(f"{bad[0]} is no longer finite, so {path} was left as it was; lower the learning rate")
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    with files.replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(contiguous, {"format_version": str(FORMAT_VERSION), "note": note}))


def load_arrays(path: Path) -> tuple[Arrays, str]:
    try:
        with safetensors.safe_open(path, "np") as stored:
            return {name: stored.get_tensor(name) for name in stored.keys()}, (stored.metadata() or {}).get("note", "")
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is missing or damaged ({error})") from None


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    vocabulary: Vocabulary
    encoders: dict[str, dict[str, Any]]  # Each branch's identity, as in the records.
    widths: dict[str, int]
    records: str | None = None
    fingerprint: str | None = None

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        folder = Path(folder).expanduser()
        stored = read_description(folder)
        config = build(Config, stored["config"])
        vocabulary = Vocabulary.load(folder / "vocabulary.json", config.text)
        return cls(folder, config, vocabulary, *(stored[key] for key in STORED))

    def save(self) -> None:
        self.vocabulary.save(self.folder / "vocabulary.json")
        stored = {"config": dataclasses.asdict(self.config), **{key: getattr(self, key) for key in STORED}}
        files.write_json(self.folder / DESCRIPTION, {"format_version": FORMAT_VERSION, **stored})

    def phase_file(self, phase: str, name: str) -> Path:
        return self.folder / "phases" / phase / name

    def is_done(self, phase: str) -> bool:
        return self.phase_file(phase, "result.json").exists()

    def result(self, phase: str) -> dict[str, Any]:
        return files.read_versioned(self.phase_file(phase, "result.json"), FORMAT_VERSION)

    def save_weights(self, phase: str, network: str, arrays: Arrays) -> None:
        save_arrays(self.phase_file(phase, f"{network}.safetensors"), arrays, self._seal())

    def has_weights(self, network: str) -> list[str]:
        """The phases that have saved the "captioner" or the "discriminator", in order."""
        return [name for name in self.config.phases if self.phase_file(name, f"{network}.safetensors").exists()]

    def weights(self, network: str, phase: str | None = None) -> Arrays:
        """Those of `phase`, or of the last phase that has any."""
        phases = self.has_weights(network)
        if not phases or phase not in (None, *phases):
            found = f"only for {', '.join(phases)}" if phases else "yet; run its training command again"
            raise UserError(
                f"{self.folder} has no {network} weights {f'for the phase {phase}, ' if phase else ''}{found}"
            )
        arrays, seal = load_arrays(self.phase_file(phase or phases[-1], f"{network}.safetensors"))
        if seal != self._seal():
            raise UserError(
                f"the weights in {self.folder} were trained with another vocabulary or encoder than it now holds"
            )
        return arrays

    def _seal(self) -> str:
        return files.digest([self.vocabulary.words, self.encoders])


def lineage(config: Config, fingerprint: str | None, phase: str) -> str:
    """A digest of all that decides a phase's result. Runs that agree on it can share the phase."""
    names = list(config.phases)[: list(config.phases).index(phase) + 1]
    judged = any(config.phases[name].uses_discriminator for name in names)
    parts: list[Any] = [config.text, config.model, config.decoding, *(config.phases[name] for name in names)]
    parts += [config.discriminator] * judged
    # Only what differs from the defaults, so that a later version's new settings leave the digest as it is.
    changes = [sorted(differences(type(part)(), part)) for part in parts]
    return files.digest(
        [
            fingerprint,
            config.seed,
            config.start_from,
            config.evaluation.protocol,
            config.runtime.precision,
            names,
            changes,
        ]
    )
