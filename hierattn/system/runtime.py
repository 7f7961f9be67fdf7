"""Starting TensorFlow for a command: quietly, and with the settings that must come before its import."""

import contextlib
import ctypes
import functools
import gc
import importlib
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator

from hierattn.system.console import say


@contextlib.contextmanager
def quiet_stderr() -> Iterator[None]:
    """Drops standard error, since some of TensorFlow's start-up lines ignore its log level.

    Set TF_CPP_MIN_LOG_LEVEL=0 to see everything.
    """
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)


def import_tensorflow_quietly() -> None:
    """For code that finds late that it needs TensorFlow. Outside our commands, it leaves the logging as it is."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3" and "tensorflow" not in sys.modules:
        start_tensorflow()


def import_tensorflow_for_one_task() -> None:
    """For a command that then goes on without TensorFlow. oneDNN's own allocator never gives memory back."""
    variable = "TF_ONEDNN_USE_SYSTEM_ALLOCATOR"
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3" or "tensorflow" in sys.modules or variable in os.environ:
        return import_tensorflow_quietly()
    os.environ[variable] = "1"
    try:
        start_tensorflow()
        sys.modules["tensorflow"].range(2)  # The variable is read at the first allocation.
    finally:
        del os.environ[variable]  # A process that this one starts may train, which is quicker without it.


def set_environment() -> None:
    """For commands only. A program that imports hierattn keeps its own logging, warnings and environment."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Otherwise it takes all of a GPU's memory at once.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # TensorFlow 2.15 leaves it off on AMD, where it helps too.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    warnings.filterwarnings("ignore", module=r"(google|tensorflow|keras|tf_keras|official|PIL|openpyxl)")


def share_one_heap() -> None:
    """For commands that run on the engine. glibc gives each thread a heap, where what it frees serves no other."""
    if platform.libc_ver()[0] == "glibc":
        most_heaps = -8  # M_ARENA_MAX in malloc.h
        ctypes.CDLL(None).mallopt(most_heaps, 1)


def give_back_memory() -> None:
    """glibc keeps what is freed in the middle of its heap, where buffers that keep growing never fit again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextlib.contextmanager
def releasing_graphs() -> Iterator[None]:
    """Frees the graphs that are traced within it, whose gradients must not be taken afterwards.

    TensorFlow registers each traced `tf.custom_gradient` for good, which keeps its graph and all its model's weights.
    """
    from tensorflow.python.framework import ops

    registry = ops._gradient_registry._registry
    before = set(registry)
    try:
        yield
    finally:
        if added := [name for name in registry.keys() - before if name.startswith("CustomGradient-")]:
            for name in added:
                del registry[name]
            gc.collect()
            give_back_memory()


def start_tensorflow(*companions: str) -> None:
    """Imports TensorFlow without its start-up messages, and then the modules that `companions` names."""
    set_environment()
    with quiet_stderr():
        import absl.logging
        import tensorflow as tf

        if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3":
            tf.get_logger().setLevel("ERROR")
            absl.logging.set_verbosity("error")
        tf.config.list_physical_devices()
        with contextlib.redirect_stdout(sys.stderr):  # keras-cv prints its backend.
            for name in companions:
                importlib.import_module(name)


def start_on_device(*companions: str) -> None:
    """Starts TensorFlow for a long command, and says where it will run."""
    start_tensorflow(*companions)
    import tensorflow as tf

    details = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.list_physical_devices("GPU")]
    gpus = [gpu.get("device_name", "unnamed") for gpu in details]
    say(f"Device: GPU ({', '.join(gpus)})" if gpus else f"Device: CPU ({os.cpu_count()} cores)")
    if not gpus and (shutil.which("nvidia-smi") or os.path.exists("/proc/driver/nvidia/version")):
        say(f"Warning: there is an NVIDIA driver, but its GPU is not in use; {_why_no_gpu()}.")
    if tf.__version__.startswith("2.15.") and any(gpu.get("compute_capability", (0,))[0] >= 9 for gpu in details):
        say(
            "Warning: TensorFlow 2.15 has no kernels for so recent a GPU, so it compiles for minutes or fails; "
            "install on Python 3.12 or newer, which gets a current TensorFlow."
        )


def _why_no_gpu() -> str:
    """TensorFlow logs the cause only as it starts, and we silence that. So it is started again, and listened to."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it"
    if sys.platform == "win32":
        return "TensorFlow reaches it only from WSL2"
    command = [sys.executable, "-c", "import tensorflow as tf; tf.config.list_physical_devices('GPU')"]
    verbose = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    log = subprocess.run(command, env=verbose, capture_output=True, text=True, errors="replace").stderr
    causes = ("failed call to cuInit", "Ignoring visible gpu", "Could not load dynamic library 'libcu", "Cannot dlopen")
    advice = 'pip install ".[gpu]" on Python 3.12 or newer adds the CUDA libraries'
    for cause in causes:
        if found := re.search(f"{re.escape(cause)}.*", log):
            return f'TensorFlow says "{found[0]:.200}"' + (
                f"; {advice}" if "dlopen" in cause or "load" in cause else ""
            )
    return advice


def has_gpu() -> bool:
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def uses_gpu() -> bool:
    """Whether TensorFlow would compute on a GPU. Starting it takes seconds, so it is asked only if it could."""
    if "tensorflow" not in sys.modules:
        is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if sys.platform != "linux" or is_hidden or not shutil.which("nvidia-smi") or not _has_cudnn():
            return False
        import_tensorflow_quietly()
    return has_gpu()


@functools.cache
def _has_cudnn() -> bool:
    """TensorFlow passes over a GPU without this library, which pip or the system may have installed."""
    if importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cudnn"):
        return True
    for name in ("libcudnn.so.9", "libcudnn.so.8"):
        with contextlib.suppress(OSError):
            return bool(ctypes.CDLL(name))
    return False


@contextlib.contextmanager
def exact_products() -> Iterator[None]:
    """For a check that two computations agree. By default, recent GPUs round a product's inputs to 10 bits."""
    import tensorflow as tf

    was_rounding = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_rounding)


@functools.cache
def has_xla() -> bool:
    """Tries a trivial compilation. That also keeps XLA's announcement of its first one out of a command's output."""
    import tensorflow as tf

    try:
        with quiet_stderr(), tf.init_scope():
            tf.function(tf.negative, jit_compile=True, autograph=False)(tf.ones([1]))
    except tf.errors.OpError:
        say("This device has no XLA, so attention runs without it.")
        return False
    return True
