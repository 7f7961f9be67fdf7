"""Named arrays in a safetensors file, which holds no code."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from hierattn.runs import migrate
from hierattn.system import files
from hierattn.system.errors import UserError

FORMAT_VERSION = 1
Arrays = dict[str, np.ndarray]


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], note: str = "") -> None:
    if bad := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
        raise UserError(f"{bad[0]} is no longer finite, so {path} was left as it was; lower the learning rate")
    contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
    header = {"format_version": str(FORMAT_VERSION), "note": note, "checksum": _checksum(contiguous)}
    with files.replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(contiguous, header))


def _checksum(arrays: Arrays) -> str:
    return files.digest({name: zlib.crc32(array.reshape(-1).data) for name, array in arrays.items()})


def load_arrays(path: Path) -> tuple[Arrays, str]:
    try:
        with safetensors.safe_open(path, "np") as stored:
            arrays, header = {name: stored.get_tensor(name) for name in stored.keys()}, stored.metadata() or {}
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is missing or damaged ({error})") from None
    if "checksum" in header:
        damaged = header["checksum"] != _checksum(arrays)
    else:
        damaged = migrate.looks_damaged(path, arrays)
    if damaged:
        raise UserError(f"{path} is damaged: its values are not those that were written")
    return arrays, header.get("note", "")
