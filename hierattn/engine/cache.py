"""The converted networks on disk. Each is kept under all that decides it, the source of the models included."""

import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hierattn import files
from hierattn.console import say
from hierattn.engine.graph import Graph
from hierattn.engine.library import openvino
from hierattn.engine.network import ABOUT, FORMAT_VERSION, NETWORK, WEIGHTS, Network
from hierattn.errors import UserError
from hierattn.runtime import has_avx2, has_vnni, import_tensorflow_quietly

#: Past this size, the networks that have gone unused for longest are deleted.
LIMIT_BYTES = 5e9
#: Whoever edits a model in one of these packages gets a network that is converted from their code.
SOURCE_PACKAGES = ("layers", "models", "encoders", "engine")


class CannotConvert(UserError):
    """OpenVINO cannot run a network, or would give other results than Keras."""


def networks_folder() -> Path:
    return files.cache_folder() / "networks"


@functools.cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    paths = sorted(path for name in SOURCE_PACKAGES for path in (package / name).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def cached_network(name: str, identity: Any, precision: str, trace: Callable[[], Graph]) -> Network:
    """`identity` says which weights the network has. `trace` is called only if the cache lacks the network."""
    software = [FORMAT_VERSION, openvino().__version__, _source_digest()]
    key = files.digest([software, name, identity, precision, has_avx2(), has_vnni()])
    folder = networks_folder() / key
    if not _is_whole(folder):
        folder = _writable_folder() / key
        with files.lock(folder.with_name(f".{key}.lock")):
            if not _is_whole(folder):  # Another process may have converted it while this one waited.
                say(f"Converting {name} to {precision} for OpenVINO. This is done once.")
                _convert(folder, name, precision, trace)
        _trim()
    with contextlib.suppress(OSError):
        os.utime(folder)
    return Network(folder)


def _writable_folder() -> Path:
    """A read-only cache stops no work. The networks then last as long as the process."""
    try:
        networks_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=networks_folder()).close()
    except OSError:
        return Path(_scratch().name)
    return networks_folder()


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def _is_whole(folder: Path) -> bool:
    """The cache remembers each file's digest, so a large file is read again only if it changes."""
    about = files.read_or_empty(folder / ABOUT, dict)
    found = files.content_digests([folder / NETWORK, folder / WEIGHTS]) if about else {}
    return about.get("digests") == [found.get(folder / NETWORK), found.get(folder / WEIGHTS)]


def _convert(folder: Path, name: str, precision: str, trace: Callable[[], Graph]) -> None:
    import_tensorflow_quietly()
    from hierattn.engine import convert

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    graph = trace()
    try:
        convert.write(graph, precision, folder / NETWORK)
    except Exception as error:  # A changed model can fail in any way here, and TensorFlow can still run it.
        shutil.rmtree(folder, ignore_errors=True)
        cause = " ".join(str(error).split())[-300:]
        raise CannotConvert(f"{name} cannot be converted for OpenVINO: {cause}") from None
    digests = [files.file_digest(folder / part) for part in (NETWORK, WEIGHTS)]
    header = {"format_version": FORMAT_VERSION, "name": name, "precision": precision, "digests": digests}
    files.write_json(folder / ABOUT, header | graph.about)  # This file marks the network as whole, so it goes last.


def _trim() -> None:
    total = 0
    with contextlib.suppress(OSError):  # Another process may be trimming the cache too.
        for number, folder in enumerate(sorted(networks_folder().glob("[!.]*"), key=os.path.getmtime, reverse=True)):
            total += size_of(folder)
            if number and total > LIMIT_BYTES:
                shutil.rmtree(folder)
