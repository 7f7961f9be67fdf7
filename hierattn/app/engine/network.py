"""A converted network, compiled for this processor."""

import contextlib
import functools
import mmap
import os
import sys
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from hierattn.app.engine.library import core, openvino
from hierattn.system import cache, files
from hierattn.system.processor import has_bfloat16, processor_flags

FORMAT_VERSION = 1
NETWORK, WEIGHTS, ABOUT = "network.xml", "network.bin", "about.json"
#: More pictures at once would only take memory.
MOST_STREAMS = 4
#: A network keeps buffers for the largest inputs that it has had. These have had over this many bytes.
LARGE_INPUTS = 50_000_000
_ENLARGED: "weakref.WeakSet[EngineNetwork]" = weakref.WeakSet()


def precision_settings(is_bfloat16: bool) -> dict[str, Any]:
    """By default, OpenVINO takes float16 on ARM, and with VNNI it rounds the activations beside int8 weights."""
    return {"INFERENCE_PRECISION_HINT": "bf16" if is_bfloat16 else "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}


class EngineNetwork:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.about = files.read_versioned(folder / ABOUT, FORMAT_VERSION, precision=str)
        #: In int8, all that lies between the products is bfloat16 where the processor has that.
        self.is_bfloat16 = self.about["precision"] != "float32" and has_bfloat16()
        self._lock = threading.Lock()
        self._mapped: list[tuple[mmap.mmap, Any]] = []  # The files that compiled networks read their weights from.
        self._has_run = False

    def type_of_input(self, number: int) -> Any:
        """The inputs from `first_cache` on are large and read at every call, so they come in the kernels' type."""
        is_cache = number >= self.about.get("first_cache", number + 1)
        return ml_dtypes.bfloat16 if is_cache and self.is_bfloat16 else np.float32

    def _read(self) -> Any:
        ov, model = openvino(), core().read_model(self.folder / NETWORK)
        if not (self.is_bfloat16 and "first_cache" in self.about):
            return model
        steps = ov.preprocess.PrePostProcessor(model)
        for number in range(self.about["first_cache"], len(model.inputs)):
            steps.input(number).tensor().set_element_type(ov.Type.bf16)
        return steps.build()

    def _compile(self, **settings: Any) -> Any:
        """Compiling takes seconds, so its result is kept for this kind of processor, in a file named by its digest."""
        settings |= precision_settings(self.is_bfloat16)
        settings["ENABLE_CPU_PINNING"] = False  # Pinned threads would collide with those of another process.
        processor = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        key = files.digest([settings, processor, processor_flags(), os.cpu_count()])
        for path, digest in cache.file_digests(self.folder.glob(f"{key}-*.blob")).items():
            if path.stem == f"{key}-{digest}":
                with path.open("rb") as stream:
                    pages = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
                tensor = openvino().Tensor(np.frombuffer(pages, np.uint8), shared_memory=True)
                self._mapped.append((pages, tensor))
                with contextlib.suppress(RuntimeError):
                    return core().import_model(tensor, "CPU", settings)
        compiled = core().compile_model(self._read(), "CPU", settings)
        with contextlib.suppress(OSError):  # A cache that is full or read-only stops no work.
            with files.replacing(unnamed := self.folder / f"{key}.blob") as scratch:
                scratch.write_bytes(compiled.export_model().getbuffer())
            unnamed.replace(self.folder / f"{key}-{files.file_digest(unnamed)}.blob")
        return compiled

    @functools.cached_property
    def _request(self) -> Any:
        return self._compile(PERFORMANCE_HINT="LATENCY").create_infer_request()

    @functools.cached_property
    def _queue(self) -> Any:
        streams = min(MOST_STREAMS, core().get_property("CPU", "RANGE_FOR_STREAMS")[1])
        return openvino().AsyncInferQueue(self._compile(PERFORMANCE_HINT="THROUGHPUT", NUM_STREAMS=streams), streams)

    def _release_pages(self) -> None:
        """The kernels copy the weights into their own layout as they first run, so the file's need not stay in memory.

        A page that is wanted again, such as a word's embedding, is read again.
        """
        if not self._has_run and sys.platform == "linux":
            for pages, _ in self._mapped:
                pages.madvise(mmap.MADV_DONTNEED)
        self._has_run = True

    def prepare(self) -> None:
        """Compiles the network in the background, while the caller does other work."""

        def compile_it() -> None:
            with self._lock:
                _ = self._request

        threading.Thread(target=compile_it).start()

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Gives all the cores to one call."""
        arrays = [np.require(array, requirements=["C", "W"]) for array in inputs]  # These must outlive the call.
        if sum(array.nbytes for array in arrays) > LARGE_INPUTS:
            _ENLARGED.add(self)
        with self._lock:
            for number, array in enumerate(arrays):
                self._request.set_input_tensor(number, _shared_tensor(array))
            self._request.start_async()
            self._request.wait()
            self._release_pages()
            return [tensor.data.copy() for tensor in self._request.output_tensors]

    def each(self, inputs: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        """The outputs for each of several inputs. They share out the cores, which is quicker than taking turns."""
        if len(inputs) <= 1 and "_queue" not in vars(self):
            return [self(array) for array in inputs]
        found: list[list[np.ndarray]] = [[] for _ in inputs]
        with self._lock:
            vars(self).pop("_request", None)  # Its own copy of the weights is not needed again.
            self._queue.set_callback(lambda done, kept: kept.extend(x.data.copy() for x in done.output_tensors))
            for array, kept in zip(inputs, found, strict=True):
                self._queue.start_async(array, kept)
            self._queue.wait_all()
            self._release_pages()
        return found


def release_large_buffers() -> None:
    """For a server, between requests."""
    for network in list(_ENLARGED):
        _ENLARGED.discard(network)
        with network._lock:
            network._request.get_compiled_model().release_memory()


def _shared_tensor(array: np.ndarray) -> Any:
    ov = openvino()
    if array.dtype == ml_dtypes.bfloat16:
        return ov.Tensor(array.view(np.uint16), array.shape, ov.Type.bf16)
    return ov.Tensor(array, shared_memory=True)
