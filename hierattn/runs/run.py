"""A captioner's run directory, which describes itself."""

import dataclasses
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from hierattn import files
from hierattn.config import extensions
from hierattn.config.convert import build, check_value
from hierattn.config.detector_graph import refuse_unsafe_detector
from hierattn.config.schema import RELEASE, Config, Count, Decoding
from hierattn.data.subwords import SubwordVocabulary
from hierattn.data.vocabulary import Vocabulary
from hierattn.errors import UserError
from hierattn.runs.arrays import Arrays, load_arrays, save_arrays
from hierattn.runs.directory import FORMAT_VERSION, PHASES, VOCABULARY, RunDirectory
from hierattn.runs.lineage import lineage

DESCRIPTION, RESULT = "run.json", "result.json"
#: Where the scores of a pretrained model before any phase are kept. No phase can have this name.
UNTRAINED = "0.untrained"
#: The fields of a `Run` that its description holds as they are.
STORED = ("encoders", "widths", "records", "fingerprint")


def is_run(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def _description(folder: Path) -> dict[str, Any]:
    if not is_run(folder):
        raise UserError(f"{folder} is not a run directory: it has no {DESCRIPTION}")
    path, text = folder / DESCRIPTION, str | None
    stored = files.read_versioned(
        path, FORMAT_VERSION, config=dict, encoders=dict, widths=dict, records=text, fingerprint=text
    )
    try:
        branches = build(Config, stored["config"]).model.branches
        if check_value(Annotated[int, 1, 10**6], stored.get("release", 1), "release") > RELEASE:
            raise UserError("a later release began it, so upgrade hierattn")
        for branch in {*branches, *stored["encoders"]}:
            check_value(
                str, check_value(dict, stored["encoders"].get(branch), f"encoders.{branch}").get("kind"), "kind"
            )
        for branch in {*branches, *stored["widths"]}:
            stored["widths"][branch] = check_value(Count, stored["widths"].get(branch), f"widths.{branch}")
    except UserError as error:
        raise UserError(f"cannot use {path}: {error}") from None
    for kind, code in extensions.named_in(stored["config"]):
        # A run that has moved to another computer finds its module where the user has put it: in its own folder.
        if code and not (code.get("folder") and extensions.holds(code["folder"], kind)):
            if extensions.holds(folder, kind):
                code["folder"] = str(folder.resolve())
    return stored


def stored_settings(folder: Path) -> dict[str, Any]:
    return _description(folder)["config"]


def vocabulary_class(config: Config) -> type[Vocabulary]:
    return SubwordVocabulary if config.model.kind == "smolvlm" else Vocabulary


def has_begun(folder: Path, phase: str) -> bool:
    return (folder / PHASES / phase).exists()


@dataclass(frozen=True)
class Run(RunDirectory):
    config: Config
    vocabulary: Vocabulary
    encoders: dict[str, dict[str, Any]]  # Each branch's identity, as in the records.
    widths: dict[str, int]
    records: str | None = None
    fingerprint: str | None = None
    release: int = RELEASE

    @classmethod
    def open(cls, folder: str | Path, trust_code: bool = False) -> "Run":
        """For building its models, which imports any outside classes that it names."""
        folder = Path(folder).expanduser()
        if not trust_code:
            extensions.refuse_untrusted(folder, list(extensions.named_in(stored_settings(folder))))
        run = cls.read(folder)
        if not trust_code and "local" in run.widths:
            refuse_unsafe_detector(run.config.data)
        return run

    @classmethod
    def read(cls, folder: Path) -> "Run":
        """For its files alone."""
        stored = _description(folder)
        config = build(Config, stored["config"])
        vocabulary = vocabulary_class(config).load(folder / VOCABULARY, config.text)
        return cls(folder, config, vocabulary, **{key: stored[key] for key in STORED}, release=stored.get("release", 1))

    def save(self) -> None:
        self.vocabulary.save(self.folder / VOCABULARY)
        stored = {"config": dataclasses.asdict(self.config), **{key: getattr(self, key) for key in STORED}}
        files.write_json(
            self.folder / DESCRIPTION, {"format_version": FORMAT_VERSION, "release": self.release, **stored}
        )

    @property
    def export(self) -> Path:
        return self.folder / "export"

    @property
    def is_adapted(self) -> bool:
        """True if it holds only adapters. A SavedModel holds the base model too, so only `export` writes one."""
        return self.config.model.kind == "smolvlm"

    @property
    def decoding(self) -> Decoding:
        """`max_steps` is set in words, so subword tokens get room beyond the longest training caption."""
        settings = self.config.decoding
        steps = max(settings.max_steps, self.vocabulary.limit * 5 // 4 + 10) if self.is_adapted else settings.max_steps
        return dataclasses.replace(settings, max_steps=steps)

    @property
    def scored_phases(self) -> list[str]:
        phases = self.config.phases
        return [name for name in phases if phases[name].trains_captioner and self.config.evaluation.test]

    @property
    def is_finished(self) -> bool:
        if (metrics := self.metrics()) is None:
            return False
        for phase in self.has_weights("captioner"):
            self.weights("captioner", phase)  # Names a file that is lost or damaged.
        return (self.is_adapted or self.saved_model.exists()) and set(self.scored_phases) <= set(metrics)

    def captions_file(self, name: str) -> Path:
        """Where `evaluate` writes."""
        path = self.folder / "results" / f"{name}.json"
        if not path.parent.resolve().is_relative_to(self.folder.resolve()):
            raise UserError(f"{path.parent} is a link that leads out of the run; choose a place with --out")
        return path

    def measurement(self, name: str, measure: Callable[[], Arrays]) -> Arrays:
        """Measured once, and from then on read from the run."""
        path = self.folder / "results" / f"{name}.safetensors"
        if not path.exists():
            save_arrays(path, measure())
        return load_arrays(path)[0]

    def _phase_file(self, phase: str, name: str) -> Path:
        return self.folder / PHASES / phase / name

    def checkpoint(self, phase: str) -> Path:
        return self._phase_file(phase, "checkpoint.safetensors")

    def is_done(self, phase: str) -> bool:
        return self._phase_file(phase, RESULT).exists()

    def result(self, phase: str) -> dict[str, Any]:
        path = self._phase_file(phase, RESULT)
        result = files.read_versioned(path, FORMAT_VERSION)
        best = result.get("best")
        if best is not None and not (isinstance(best, dict) and isinstance(best.get("cider"), int | float)):
            raise UserError(f"{path} is damaged: its best has no CIDEr")
        return result

    def finish_phase(self, phase: str, result: dict[str, Any]) -> None:
        header = {"format_version": FORMAT_VERSION, "lineage": lineage(self.config, self.fingerprint, phase)}
        files.write_json(self._phase_file(phase, RESULT), header | result, None)
        self.checkpoint(phase).unlink(missing_ok=True)

    def copy_phase(self, phase: str, source: "Run") -> None:
        found = source._phase_file(phase, RESULT).parent.glob("[!.]*")
        for path in sorted(found, key=lambda path: path.name == RESULT):  # That one marks it done.
            with files.replacing(self._phase_file(phase, path.name)) as scratch:
                shutil.copyfile(path, scratch)

    def test_report(self, phase: str) -> dict[str, Any] | None:
        path = self._phase_file(phase, "test.json")
        return files.read_json(path) if path.exists() else None

    def test_captions(self, phase: str) -> list[dict[str, Any]]:
        return files.read_json(self._phase_file(phase, "test_captions.json"))

    def save_test(self, phase: str, captions: list[dict[str, Any]], report: dict[str, Any]) -> None:
        files.write_json(self._phase_file(phase, "test_captions.json"), captions)
        files.write_json(self._phase_file(phase, "test.json"), {"format_version": FORMAT_VERSION, **report})

    def save_weights(self, phase: str, network: str, arrays: Arrays) -> None:
        save_arrays(self._phase_file(phase, f"{network}.safetensors"), arrays, self._seal())

    def has_weights(self, network: str) -> list[str]:
        """The phases that have saved the "captioner" or the "discriminator", in order."""
        return [
            name
            for name, phase in self.config.phases.items()
            if self._phase_file(name, f"{network}.safetensors").exists()
            or (network == "captioner" and phase.trains_captioner and self.is_done(name))  # So a lost file is named.
        ]

    def validation_cider(self) -> dict[str, float]:
        """Of the best weights of each finished phase that trains the captioner."""
        bests = {name: self.result(name).get("best") for name in self.has_weights("captioner") if self.is_done(name)}
        return {name: best["cider"] for name, best in bests.items() if best}

    @property
    def default_phase(self) -> str:
        """Whose captioner is used when no phase is named."""
        if not (phases := self.has_weights("captioner")):
            raise UserError(f"{self.folder} has no captioner weights yet; run its training command again")
        scores = self.validation_cider() if self.config.evaluation.default_phase == "best" else {}
        return max(reversed(scores), key=scores.__getitem__) if scores else phases[-1]

    def weights(self, network: str, phase: str | None = None) -> Arrays:
        phases = self.has_weights(network)
        phase = phase or (self.default_phase if network == "captioner" else phases[-1])
        if phase not in phases:
            found = f"only for {', '.join(phases)}" if phases else "or any other yet"
            raise UserError(f"{self.folder} has no {network} weights for the phase {phase}, {found}")
        arrays, seal = load_arrays(self._phase_file(phase, f"{network}.safetensors"))
        if seal != self._seal():
            raise UserError(
                f"the weights in {self.folder} were trained with another vocabulary or encoder than it now holds"
            )
        return arrays

    def _seal(self) -> str:
        return files.digest([self.vocabulary.words, self.encoders])
