"""Exports that need no TensorFlow: the engine's networks with a script that runs them, and adapters for peft."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from hierattn.app.captioning.networks import (
    ChatNetworks,
    load_networks,
    uses_engine,
)
from hierattn.app.captioning.style import choose_style
from hierattn.app.engine.encoders import EngineRunner
from hierattn.app.engine.network import NETWORK, WEIGHTS, EngineNetwork
from hierattn.app.pretrained import finding
from hierattn.config.models import AdapterSettings
from hierattn.data.encoders.extractor import Extractor
from hierattn.runs.source import CaptionerSource
from hierattn.system import files
from hierattn.system.destinations import ADAPTERS, ENGINE_EXPORT, PORTABLE_INDEX, replacing_folder
from hierattn.system.errors import UserError

FORMAT_VERSION = 1
EXAMPLES = Path(__file__).with_name("examples")


def _write_index(folder: Path, kind: str, about: dict[str, Any]) -> None:
    """The index has each file's digest, so that a later export can tell whether a person has changed the folder."""
    digests = {path.name: files.file_digest(path) for path in sorted(folder.iterdir())}
    header = {"format_version": FORMAT_VERSION, "kind": kind, "files": digests}
    files.write_json(folder / PORTABLE_INDEX, about | header, None)


def export_engine(source: CaptionerSource, phase: str | None, folder: Path) -> None:
    refusal = UserError(
        f"{source.folder} does not run on OpenVINO here, so it exports only as a SavedModel; "
        "see docs/photographs/deployment.md"
    )
    if not uses_engine(source):
        raise refusal
    branches, captioner = source.config.model.branches, load_networks(source, phase)
    runners = Extractor.for_data(source.config.data, branches).runners
    parts: dict[str, Any] = {name: x.network for name in branches if isinstance(x := runners[name], EngineRunner)}
    parts |= zip(captioner.names, captioner.graphs, strict=False)
    if not (set(branches) <= set(parts) and all(isinstance(part, EngineNetwork) for part in parts.values())):
        raise refusal
    about = captioner.graphs[-1].about | {
        "networks": {name: part.about["precision"] == "float32" for name, part in parts.items()},
        "encoders": {branch: parts[branch].about for branch in branches},
        "max_steps": source.decoding.max_steps,
        "pieces": [piece.hex() for piece in source.vocabulary.pieces],
    }
    if isinstance(captioner, ChatNetworks):
        wording = choose_style(source).wording
        about["prompt"] = captioner.base.chat(captioner.prompt, runners["global"].feature_shape[0])
        about["first_tokens"] = [source.vocabulary.encode_beginning(word)[0] for word in wording.first_words]
        about["one_sentence"] = wording.sentences == 1
    with replacing_folder(folder, ENGINE_EXPORT) as scratch:
        for name, part in parts.items():
            shutil.copyfile(part.folder / NETWORK, scratch / f"{name}.xml")
            shutil.copyfile(part.folder / WEIGHTS, scratch / f"{name}.bin")
        shutil.copyfile(EXAMPLES / captioner.script, scratch / "caption.py")
        _write_index(scratch, "openvino", about)


def export_adapters(source: CaptionerSource, phase: str | None, folder: Path) -> None:
    settings = source.config.model
    if not (isinstance(settings, AdapterSettings) and settings.rank):
        raise UserError(f"{source.folder} has no adapters; those come from fine-tuning a pretrained model")
    config, weights = finding.find(settings.kind).peft_adapters(source.weights("captioner", phase), settings.rank)
    with replacing_folder(folder, ADAPTERS) as scratch:
        files.write_json(scratch / "adapter_config.json", config)
        contiguous = {name: np.ascontiguousarray(x) for name, x in weights.items()}
        (scratch / "adapter_model.safetensors").write_bytes(safetensors.numpy.save(contiguous))
        _write_index(scratch, "peft", {"prompt": settings.prompt})
