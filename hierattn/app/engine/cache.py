"""The converted networks on disk. Each is kept under all that decides it, the source of the models included."""

import functools
import gc
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hierattn.app.engine.library import openvino
from hierattn.app.engine.network import ABOUT, FORMAT_VERSION, NETWORK, EngineNetwork
from hierattn.models.graph import Graph, GraphInParts
from hierattn.system import cache, files
from hierattn.system.console import say
from hierattn.system.errors import UserError
from hierattn.system.processor import has_avx2, has_vnni
from hierattn.system.runtime import give_back_memory, import_tensorflow_for_one_task

#: No network is traced from these packages. After an edit to any other source, the networks are converted again.
UNRELATED_PACKAGES = {"benchmark", "checking", "cli", "datasets", "detection", "folders", "metrics", "plots", "records",
                      "review", "rewards", "server", "studies", "training"}  # fmt: skip

Tracer = Callable[[], Graph | GraphInParts]


class CannotConvert(UserError):
    """OpenVINO cannot run a network, or would give other results than Keras."""


@functools.cache
def source_digest(package: Path = Path(__file__).parents[2]) -> str:
    paths = (path for path in package.rglob("*.py") if UNRELATED_PACKAGES.isdisjoint(path.relative_to(package).parts))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


def cached_network(name: str, identity: Any, precision: str, trace: Tracer) -> EngineNetwork:
    """`identity` says which weights the network has. `trace` is called only if the cache lacks the network."""
    software = [FORMAT_VERSION, openvino().__version__, source_digest()]
    key = files.digest([software, name, identity, precision, has_avx2(), has_vnni()])

    def fill(folder: Path) -> None:
        _convert(folder, name, precision, trace)
        gc.collect()  # A Keras model refers to itself, so only this frees its weights.
        give_back_memory()

    return EngineNetwork(cache.cached_folder(cache.NETWORKS, key, fill))


def _convert(folder: Path, name: str, precision: str, trace: Tracer) -> None:
    say(f"Converting {name} to {precision} for OpenVINO. This is done once.")
    import_tensorflow_for_one_task()
    from hierattn.app.engine import convert

    graph = trace()
    try:
        convert.write(graph, precision, folder / NETWORK)
    except (OSError, UserError):
        raise
    except Exception as error:  # A changed model can fail in any way here, and TensorFlow can still run it.
        cause = " ".join(str(error).split())[-300:]
        raise CannotConvert(f"{name} cannot be converted for OpenVINO: {cause}") from None
    files.write_json(
        folder / ABOUT, {"format_version": FORMAT_VERSION, "name": name, "precision": precision} | graph.about
    )
