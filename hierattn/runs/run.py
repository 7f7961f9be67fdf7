"""A captioner's run directory, which describes itself."""

import dataclasses
import functools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from hierattn.config import extensions
from hierattn.config.schema import Config, Decoding
from hierattn.config.validation import Count, Positive, build, check_value
from hierattn.data.datasets.stored_split import NOTHING_STORED, StoredSplit
from hierattn.data.encoders.detector_safety import refuse_unsafe_detector
from hierattn.data.records.folder import MANIFEST, Records
from hierattn.metrics.confidence import USUAL_HALFWAY
from hierattn.runs import migrate
from hierattn.runs.arrays import Arrays, load_arrays, save_arrays
from hierattn.runs.directory import PHASES, SPLIT, VOCABULARY, RunDirectory
from hierattn.runs.family import family_of
from hierattn.runs.reuse import deciding_settings
from hierattn.runs.source import CaptionerSource
from hierattn.system import files
from hierattn.system.errors import UserError

DESCRIPTION, RESULT, NEIGHBOURS = "run.json", "result.json", "neighbours.safetensors"
TEST_REPORT, TEST_CAPTIONS = "test.json", "test_captions.json"
#: The version of the JSON files of a phase.
PHASE_FORMAT_VERSION = 1
#: Where the scores of a pretrained model before any phase are kept. No phase can have this name.
UNTRAINED = "0.untrained"
#: The name of the validation figure that calibrates the confidence.
HALFWAY = "halfway_surprisal"
#: The fields of a `Run` that its description holds as they are.
STORED = ("encoders", "widths", "records", "fingerprint", "stores_split")


def is_run(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


class RunDescription(pydantic.BaseModel):
    """The content of run.json."""

    config: dict[str, Any]
    encoders: dict[str, dict[str, Any]]
    widths: dict[str, Count]
    records: str | None
    fingerprint: str | None
    stores_split: bool


def read_description(folder: Path) -> dict[str, Any]:
    """A run's run.json, checked and in today's format. Reading it runs no code that it names."""
    if not is_run(folder):
        raise UserError(f"{folder} is not a run directory: it has no {DESCRIPTION}")
    path = folder / DESCRIPTION
    content = files.read_versioned(path, migrate.FORMAT_VERSION, config=dict)
    try:
        stored = dict(build(RunDescription, migrate.upgrade(content)))
        branches = build(Config, stored["config"]).model.branches
        for branch in {*branches, *stored["encoders"]}:
            check_value(str, stored["encoders"].get(branch, {}).get("kind"), f"encoders.{branch}.kind")
            check_value(Count, stored["widths"].get(branch), f"widths.{branch}")
    except UserError as error:
        raise UserError(f"cannot use {path}: {error}") from None
    for kind, code in extensions.named_in(stored["config"]):
        # A run that has moved to another computer finds its module where the user has put it: in its own folder.
        if code and not (code.get("folder") and extensions.has_module(code["folder"], kind)):
            if extensions.has_module(folder, kind):
                code["folder"] = str(folder.resolve())
    return stored


def has_begun(folder: Path, phase: str) -> bool:
    return (folder / PHASES / phase).exists()


@dataclass(frozen=True)
class Run(CaptionerSource, RunDirectory):
    records: str | None = None  # The folder of the records that it trains on.
    fingerprint: str | None = None  # The digest of those records.
    stores_split: bool = True  # Otherwise its split is recovered from its records.

    @classmethod
    def open(cls, folder: str | Path, trust_code: bool = False) -> "Run":
        """Opens a run to build its models. That imports any outside classes that it names, which needs trust."""
        folder = Path(folder).expanduser()
        if not trust_code:
            extensions.refuse_untrusted(folder, list(extensions.named_in(read_description(folder)["config"])))
        run = cls.read(folder)
        if not trust_code and "local" in run.widths:
            refuse_unsafe_detector(run.config.data)
        return run

    @classmethod
    def read(cls, folder: Path) -> "Run":
        """Opens a run only to read its files."""
        stored = read_description(folder)
        config = build(Config, stored["config"])
        vocabulary = family_of(config.model.kind).read_vocabulary(folder / VOCABULARY, config)
        return cls(folder, config, vocabulary, **{key: stored[key] for key in STORED})

    def save(self) -> None:
        self.vocabulary.save(self.folder / VOCABULARY)
        stored = {"config": dataclasses.asdict(self.config), **{key: getattr(self, key) for key in STORED}}
        files.write_json(self.folder / DESCRIPTION, {"format_version": migrate.FORMAT_VERSION, **stored})

    def existing_records(self) -> Records | None:
        """The records that it trains on, if they are still where it left them, or where its settings now point."""
        data = self.config.data
        for folder in filter(None, (self.records, data.records, data.root if data.layout == "records" else None)):
            if os.path.exists(Path(folder) / MANIFEST):
                records = Records(Path(folder))
                if records.fingerprint == self.fingerprint:
                    return records
        return None

    @functools.cached_property
    def split(self) -> StoredSplit:
        if self.records is None:
            return NOTHING_STORED
        if (self.folder / SPLIT).exists() or self.stores_split:
            return StoredSplit.load(self.folder / SPLIT)
        test_count = next(
            (len(self.test_captions(name)) for name in self.config.phases if self.test_report(name)), None
        )
        return migrate.recover_split(self.config.data, self.existing_records(), test_count)

    @property
    def decoding(self) -> Decoding:
        """`max_steps` is set in words, so subword tokens get room beyond the longest training caption."""
        settings = self.config.decoding
        if self.vocabulary.tokens_are_words:
            return settings
        return dataclasses.replace(settings, max_steps=max(settings.max_steps, self.vocabulary.limit * 5 // 4 + 10))

    @property
    def scored_phases(self) -> list[str]:
        phases = self.config.phases.items() if self.config.evaluation.test else ()
        return [name for name, phase in phases if phase.trains_captioner and not phase.is_refit]

    @property
    def is_finished(self) -> bool:
        if (metrics := self.metrics()) is None:
            return False
        for phase in self.has_weights("captioner"):
            self.weights("captioner", phase)  # This names a file that is lost or damaged.
        is_exported = self.saved_model.exists() or not self.family.is_exported_by_training
        return is_exported and set(self.scored_phases) <= set(metrics)

    def phase_file(self, phase: str, name: str) -> Path:
        return self.folder / PHASES / phase / name

    def checkpoint(self, phase: str) -> Path:
        return self.phase_file(phase, "checkpoint.safetensors")

    def is_done(self, phase: str) -> bool:
        return self.phase_file(phase, RESULT).exists()

    def result(self, phase: str) -> dict[str, Any]:
        path = self.phase_file(phase, RESULT)
        result = files.read_versioned(path, PHASE_FORMAT_VERSION)
        best = result.get("best")
        if best is not None and not (isinstance(best, dict) and isinstance(best.get("cider"), int | float)):
            raise UserError(f"{path} is damaged: its best has no CIDEr")
        return result

    def finish_phase(self, phase: str, result: dict[str, Any]) -> None:
        header = {"format_version": PHASE_FORMAT_VERSION, "settings": deciding_settings(self.config, phase)}
        files.write_json(self.phase_file(phase, RESULT), header | result, None)
        self.checkpoint(phase).unlink(missing_ok=True)

    def copy_phase(self, phase: str, source: "Run") -> None:
        found = source.phase_file(phase, RESULT).parent.glob("[!.]*")
        if source.config.rerank != self.config.rerank:  # The weights are the same, but the captions are not.
            found = (path for path in found if path.name not in (NEIGHBOURS, TEST_REPORT, TEST_CAPTIONS))
        # The result marks the phase as done, so it goes last.
        for path in sorted(found, key=lambda path: path.name == RESULT):
            with files.replacing(self.phase_file(phase, path.name)) as scratch:
                shutil.copyfile(path, scratch)

    def test_report(self, phase: str) -> dict[str, Any] | None:
        path = self.phase_file(phase, TEST_REPORT)
        return files.read_json(path) if path.exists() else None

    def test_losses(self) -> tuple[float, float] | None:
        """The loss of the test captions before training and after, in a run that began from a trained model."""
        before, after = ((self.test_report(phase) or {}).get("loss") for phase in (UNTRAINED, self.default_phase))
        return None if before is None or after is None else (before, after)

    def test_captions(self, phase: str) -> list[dict[str, Any]]:
        return files.read_json(self.phase_file(phase, TEST_CAPTIONS))

    def save_test(self, phase: str, captions: list[dict[str, Any]], report: dict[str, Any]) -> None:
        files.write_json(self.phase_file(phase, TEST_CAPTIONS), captions)
        files.write_json(self.phase_file(phase, TEST_REPORT), {"format_version": PHASE_FORMAT_VERSION, **report})

    def save_weights(self, phase: str, network: str, arrays: Arrays) -> None:
        save_arrays(self.phase_file(phase, f"{network}.safetensors"), arrays, self._run_id())

    def has_weights(self, network: str) -> list[str]:
        """The phases that have saved the "captioner" or the "discriminator", in order."""
        found = []
        for name, phase in self.config.phases.items():
            # A finished phase counts even if its file is lost, so that reading it gives an error that names the file.
            is_expected = network == "captioner" and phase.trains_captioner and self.is_done(name)
            if is_expected or self.phase_file(name, f"{network}.safetensors").exists():
                found.append(name)
        return found

    @property
    def validated_phases(self) -> list[str]:
        return [name for name in self.has_weights("captioner") if not self.config.phases[name].is_refit]

    def seen_splits(self, phase: str | None) -> list[str]:
        """The held-out splits that a refit has been trained on."""
        is_refit = phase in self.config.phases and self.config.phases[str(phase)].is_refit
        return list(self.split.drawn) if is_refit else []

    @property
    def deciding_score(self) -> str:
        """Our score that suits its captions: CIDEr, or ROUGE-L where they are long."""
        done = [name for name in self.config.phases if self.is_done(name)]
        return "rouge_l" if any(self.result(name).get("chosen_by") == "rouge_l" for name in done) else "cider"

    @property
    def choosing_score(self) -> str:
        """The validation score that chose its weights."""
        return self.config.evaluation.choose_by or self.deciding_score

    def validation_scores(self) -> dict[str, float]:
        """The best choosing score of each finished phase that trains the captioner."""
        bests = {name: self.result(name).get("best") for name in self.has_weights("captioner") if self.is_done(name)}
        return {name: best[self.choosing_score] for name, best in bests.items() if best}

    @property
    def default_phase(self) -> str:
        """The best phase that has not seen the held-out images. It is scored, and other runs start from it."""
        if not (phases := self.validated_phases):
            raise UserError(f"{self.folder} has no captioner weights yet; run its training command again")
        scores = self.validation_scores() if self.config.evaluation.default_phase == "best" else {}
        return max(reversed(scores), key=scores.__getitem__) if scores else phases[-1]

    @property
    def final_phase(self) -> str | None:
        """The phase that captions new photographs. It is a refit if there is one, and else None for the default."""
        refits = [name for name, phase in self.config.phases.items() if phase.is_refit and self.is_done(name)]
        return refits[-1] if refits else None

    def halfway_surprisal(self, phase: str | None = None) -> float:
        if phase in (None, self.final_phase) and self.has_weights("captioner"):
            phase = self.default_phase
        best = self.result(phase).get("best") if phase and self.is_done(phase) else None
        return check_value(Positive, (best or {}).get(HALFWAY, USUAL_HALFWAY), f"{self.folder}: {HALFWAY}")

    def weights(self, network: str, phase: str | None = None) -> Arrays:
        phases = self.has_weights(network)
        phase = phase or (self.default_phase if network == "captioner" else phases[-1])
        if phase not in phases:
            found = f"only for {', '.join(phases)}" if phases else "or any other yet"
            raise UserError(f"{self.folder} has no {network} weights for the phase {phase}, {found}")
        arrays, run_id = load_arrays(self.phase_file(phase, f"{network}.safetensors"))
        if run_id != self._run_id():
            raise UserError(
                f"the weights in {self.folder} were trained with another vocabulary or encoder than it now holds"
            )
        return arrays

    def _run_id(self) -> str:
        """Each weights file carries this, so that it is never read with another vocabulary or encoder."""
        return files.digest([self.vocabulary.words, self.encoders])
