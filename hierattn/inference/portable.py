"""Exports that need no TensorFlow: the engine's networks with a script that runs them, and adapters for peft."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from hierattn import files, pretrained
from hierattn.destinations import ADAPTERS, ENGINE_EXPORT, PORTABLE_INDEX, replacing_folder
from hierattn.encoders.extractor import Extractor
from hierattn.encoders.runners import EngineRunner
from hierattn.engine.network import NETWORK, WEIGHTS, Network
from hierattn.errors import UserError
from hierattn.inference.networks import CaptionNetworks, uses_engine
from hierattn.inference.style import choose_style
from hierattn.runs.run import Run

FORMAT_VERSION = 1
EXAMPLES = Path(__file__).with_name("examples")


def _write_index(folder: Path, kind: str, about: dict[str, Any]) -> None:
    """The index has each file's digest, so that a later export can tell whether a person has changed the folder."""
    digests = {path.name: files.file_digest(path) for path in sorted(folder.iterdir())}
    header = {"format_version": FORMAT_VERSION, "kind": kind, "files": digests}
    files.write_json(folder / PORTABLE_INDEX, about | header, None)


def export_engine(run: Run, phase: str | None, folder: Path) -> None:
    refusal = UserError(
        f"{run.folder} does not run on OpenVINO here, so it exports only as a SavedModel; see docs/deployment.md"
    )
    if not uses_engine(run):
        raise refusal
    branches, captioner = run.config.model.branches, CaptionNetworks.load(run, phase)
    runners = Extractor.for_data(run.config.data, branches).runners
    parts: dict[str, Any] = {name: x.network for name in branches if isinstance(x := runners[name], EngineRunner)}
    parts |= zip(["language"] if run.is_adapted else ["memory", "step"], captioner.graphs, strict=True)
    if not (set(branches) <= set(parts) and all(isinstance(part, Network) for part in parts.values())):
        raise refusal
    about = captioner.graphs[-1].about | {
        "networks": {name: part.about["precision"] == "float32" for name, part in parts.items()},
        "encoders": {branch: parts[branch].about for branch in branches},
        "max_steps": run.decoding.max_steps,
        "pieces": [piece.hex() for piece in run.vocabulary.pieces],
    }
    if run.is_adapted:
        base, wording = pretrained.find(run.config.model.kind), choose_style(run).wording
        about["prompt"] = base.chat(run.config.model.prompt or base.default_prompt, runners["global"].feature_shape[0])
        about["first_tokens"] = [run.vocabulary.encode_beginning(word)[0] for word in wording.first_words]
        about["one_sentence"] = wording.sentences == 1
    with replacing_folder(folder, ENGINE_EXPORT) as scratch:
        for name, part in parts.items():
            shutil.copyfile(part.folder / NETWORK, scratch / f"{name}.xml")
            shutil.copyfile(part.folder / WEIGHTS, scratch / f"{name}.bin")
        shutil.copyfile(EXAMPLES / ("chat.py" if run.is_adapted else "recurrent.py"), scratch / "caption.py")
        _write_index(scratch, "openvino", about)


def export_adapters(run: Run, phase: str | None, folder: Path) -> None:
    settings = run.config.model
    if not (run.is_adapted and settings.rank):
        raise UserError(f"{run.folder} has no adapters; those come from fine-tuning a pretrained model")
    config, weights = pretrained.find(settings.kind).peft_adapters(run.weights("captioner", phase), settings.rank)
    with replacing_folder(folder, ADAPTERS) as scratch:
        files.write_json(scratch / "adapter_config.json", config)
        contiguous = {name: np.ascontiguousarray(x) for name, x in weights.items()}
        (scratch / "adapter_model.safetensors").write_bytes(safetensors.numpy.save(contiguous))
        _write_index(scratch, "peft", {"prompt": settings.prompt})
