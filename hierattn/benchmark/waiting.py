"""Where users wait: extraction, captioning, start-up and the server, from JPEG files."""

import http.client
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hierattn.app.captioning.captioner import Captioner
from hierattn.benchmark.measure import peak_gigabytes, run_without_training
from hierattn.config import schema
from hierattn.config.encoders import GLOBAL_ENCODERS, LOCAL_ENCODERS
from hierattn.config.models import MODELS
from hierattn.data.datasets import scenes
from hierattn.data.encoders.extractor import Extractor
from hierattn.data.encoders.settings import best_precision, settle_encoders
from hierattn.system.errors import DownloadError, UserError
from hierattn.system.processor import has_bfloat16
from hierattn.system.runtime import set_environment, share_one_heap, start_tensorflow

PHOTOGRAPHS, TOKENS, CLIENTS = 32, 40, 16
#: We and the peer run the same model with the same instruction.
PRESET, PROMPT = "smolvlm-256m", "Write a short caption for this image."


def write_photographs(folder: Path) -> None:
    """Scenes at 640 x 480, with noise so that they are as large as a camera's."""
    for number in range(PHOTOGRAPHS):
        noise = np.random.default_rng(number).integers(-8, 9, (480, 640, 3))
        pixels = (np.asarray(scenes.draw(number).resize((640, 480))) + noise).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number:02}.jpg", quality=90)


def _rate(work: Callable[[list[Path]], Any], paths: list[Path], warm_up: int) -> float:
    work(paths[:warm_up])
    began = time.perf_counter()
    work(paths)
    return len(paths) / (time.perf_counter() - began)


def _data(kind: str) -> schema.Data:
    encoders: Any = ("none", kind) if kind == "detr" else (kind, "none")
    grid, objects = GLOBAL_ENCODERS.settings(encoders[0]), LOCAL_ENCODERS.settings(encoders[1])
    return settle_encoders(schema.Data(precision="auto", global_encoder=grid, local_encoder=objects))


def precision(case: str) -> str:
    """The precision in which our side of a case runs."""
    if case.startswith("extract_"):
        return _data(case.removeprefix("extract_")).precision
    return best_precision(allows_int8=case in ("smolvlm", "first_caption"))


def convert(case: str) -> None:
    """Fills the engine's cache. That needs TensorFlow, which must not count towards the peak memory of `ours`."""
    set_environment()
    if case == "smolvlm":
        Captioner.load(PRESET)
    else:
        Extractor.for_data(_data(case.removeprefix("extract_")))


def ours(case: str, folder: Path) -> tuple[float, float | None]:
    """Images a second, and peak gigabytes."""
    set_environment()
    paths = sorted(folder.iterdir())
    if case == "smolvlm":  # With the peer's prompt and limit, so that both write the same words.
        share_one_heap()  # `caption` does this too.
        captioner = Captioner.load(PRESET, prompt=PROMPT)
        return _rate(lambda paths: captioner.caption(paths, max_tokens=TOKENS), paths, 2), peak_gigabytes()
    extractor = Extractor.for_data(_data(case.removeprefix("extract_")))
    return _rate(lambda paths: list(extractor.stream(paths)), paths, 8), peak_gigabytes()


def _output(command: list[Any]) -> str:
    environment = os.environ | {"CI": "true"}  # With this, a peer that imports OpenVINO sends Intel no analytics.
    words = list(map(str, command))
    done = subprocess.run(words, env=environment, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise (DownloadError if "cannot download" in cause else UserError)(f"{command[0]} failed: {cause}")
    return done.stdout


def _peer_command(python: str, case: str, folder: Path, tokens: int, *precisions: str) -> list[Any]:
    return [python, Path(__file__).with_name("peer.py"), case, folder, PROMPT, tokens, *precisions]


def _other_precisions() -> list[str]:
    return ["bfloat16"] if has_bfloat16() else []


def peer(python: str, case: str, folder: Path) -> float:
    """Measures PyTorch at its best precision and batch size."""
    command = _peer_command(python, case, folder, TOKENS, "float32", *_other_precisions())
    return json.loads(_output(command).splitlines()[-1])


def optimum(python: str, folder: Path) -> float:
    """Measures Optimum with OpenVINO on the `smolvlm` case, at the better of its two precisions for weights."""
    return json.loads(_output(_peer_command(python, "optimum", folder, TOKENS, "16", "8")).splitlines()[-1])


def first_caption(python: str | None, folder: Path) -> float:
    """Seconds from a new process to its caption, ours or the peer's. The best try counts, so files are cached."""
    entry = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); from hierattn.cli.main import main; sys.exit(main())"  # noqa: E501
    command: list[Any] = [sys.executable, "-c", entry, "caption", PRESET, min(folder.iterdir()), "--prompt", PROMPT]
    times = []
    for precision in ("float32", "float32", *_other_precisions()):
        began = time.perf_counter()
        _output(_peer_command(python, "first_caption", folder, 256, precision) if python else command)
        times.append(time.perf_counter() - began)
    return min(times)


def served(folder: Path) -> tuple[float, float, float | None]:
    """Images a second over HTTP and through `caption`, and peak gigabytes.

    The captioner is a small one on ResNet-50, since a slower one would hide the server's own cost.
    """
    start_tensorflow()
    import uvicorn

    from hierattn.app.server.batcher import Batcher
    from hierattn.app.server.http import build_app

    model = MODELS.settings("global", embedding=256, units=256, projection=256)
    config = schema.Config(data=_data("resnet50"), model=model, decoding=schema.Decoding(max_steps=12))
    captioner, paths = Captioner(run_without_training(config, 2500, {"global": 2048})), 4 * sorted(folder.iterdir())
    direct = _rate(captioner.caption, paths, 8)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(CLIENTS) as clients:
        server = uvicorn.Server(uvicorn.Config(build_app(Batcher(captioner), "0"), log_level="warning"))
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()

        def ask(path: Path) -> None:
            connection = http.client.HTTPConnection(*listener.getsockname())
            connection.request("POST", "/caption", path.read_bytes())
            json.load(connection.getresponse())["caption"]
            connection.close()

        rate = _rate(lambda paths: list(clients.map(ask, paths)), paths, CLIENTS)
        server.should_exit = True
        thread.join()
    return rate, direct, peak_gigabytes()
