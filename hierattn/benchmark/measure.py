"""One measurement. Each runs in a process of its own, so that peak memory is its alone."""

import contextlib
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.config import schema
from hierattn.config.encoders import LOCAL_ENCODERS
from hierattn.data.encoders.settings import best_precision
from hierattn.system.runtime import start_on_device, start_tensorflow


def seconds_per_call(work: Callable[[], Any], budget: float, least: int) -> float:
    """The median after a warm-up call, over at least `least` calls and `budget` seconds."""
    import tensorflow as tf

    def timed() -> float:
        began = time.perf_counter()
        work()
        tf.test.experimental.sync_devices()
        return time.perf_counter() - began

    timed()
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        times.append(timed())
    return statistics.median(times)


def peak_gigabytes() -> float | None:
    """The peak memory of this process. It is unknown on Windows, which has no `resource` module."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def processor() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8")):
            return found[1]
    return platform.processor()


def run_without_training(config: schema.Config, words: int, widths: dict[str, int]) -> Any:
    """A `Run` that has no folder, and whose weights are their first values."""
    from hierattn.data.encoders.identity import identities
    from hierattn.data.text.vocabulary import Vocabulary
    from hierattn.models.base import Dimensions
    from hierattn.models.build import build_captioner
    from hierattn.models.weights import arrays
    from hierattn.runs.run import Run

    class Untrained(Run):
        def weights(self, network: str, phase: str | None = None) -> dict[str, np.ndarray]:
            return arrays(build_captioner(config.model, Dimensions(words, widths)))

    vocabulary = Vocabulary([f"w{number}" for number in range(words)], config.text)
    return Untrained(Path(), config, vocabulary, identities(config.data, widths), widths)


def large_product() -> float:
    """GFLOP/s on a 2048 x 2048 float32 product."""
    start_on_device()
    import tensorflow as tf

    matrix, product = tf.random.normal([2048, 2048]), tf.function(tf.matmul, autograph=False)
    return 2 * 2048**3 / 1e9 / seconds_per_call(lambda: product(matrix, matrix), 2.0, 5)


def measure(case: str, size: str, runtime: schema.Runtime | None, quick: bool) -> tuple[float, float | None]:
    """Returns items per second and peak gigabytes. Without a `runtime`, it measures the baseline."""
    start_tensorflow()
    import tensorflow as tf

    from hierattn.benchmark import cases

    tf.random.set_seed(0)
    scale = cases.SCALES["compact" if case == "mle_compact" else size]
    parts = cases.ours(case, scale, runtime) if runtime else cases.baseline(case, scale)
    seconds = sum(times * seconds_per_call(work, *((1, 1) if quick else (6, 3))) for work, times in parts)
    items = scale.images * (5 if case in ("mle_grouped", "mle_compact") else 1)
    return items / seconds, peak_gigabytes()


def measure_encoder(kind: str, size: int) -> tuple[float, float]:
    """Images per second from 640 x 480 JPEG files, decoding included, and GFLOP for each image."""
    start_tensorflow()
    import tempfile

    from PIL import Image

    from hierattn.data.encoders.build import build_encoder
    from hierattn.data.encoders.extractor import Extractor

    branch = "local" if kind == "detr" else "global"
    data = schema.Data(precision=best_precision(), local_encoder=LOCAL_ENCODERS.settings("detr", size=size))
    extractor = Extractor.for_data(data, [branch])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "picture.jpg"
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)).resize((640, 480)).save(path)
        count = 2 * extractor.batch_size
        rate = count / seconds_per_call(lambda: list(extractor.stream([path] * count)), 4, 2)
    return rate, _operations(build_encoder(data.encoders[branch])) / 1e9


def _operations(encoder: Any) -> float:
    """Twice the multiplications in the convolutions and products of one picture."""
    import tensorflow as tf

    picture = encoder.preprocess(tf.zeros([8, 8, 3], tf.uint8))[None]
    total = 0.0
    for op in tf.function(encoder.call).get_concrete_function(picture).graph.get_operations():
        if op.type == "Conv2D":
            total += op.outputs[0].shape.num_elements() * op.inputs[1].shape[:3].num_elements()
        elif "MatMul" in op.type:
            total += op.outputs[0].shape.num_elements() * op.inputs[0].shape[-1]
    return 2 * total
