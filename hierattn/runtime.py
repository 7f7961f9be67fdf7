"""Starting TensorFlow for a command: quietly, and with the settings that must come before its import."""

import contextlib
import importlib
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def hushed() -> Iterator[None]:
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


def start_tensorflow(*companions: str) -> None:
    """Also imports `companions`. A program that imports hierattn keeps its own logging and environment."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # TensorFlow 2.15 leaves it off on AMD, where it helps too.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    warnings.filterwarnings("ignore", module=r"(google|tensorflow|keras|tf_keras|official)")
    with hushed():
        import absl.logging
        import tensorflow as tf

        if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3":
            tf.get_logger().setLevel("ERROR")
            absl.logging.set_verbosity("error")
        tf.config.list_physical_devices()
        with contextlib.redirect_stdout(sys.stderr):  # keras-cv prints its backend.
            for name in companions:
                importlib.import_module(name)


def start_xla() -> None:
    """XLA announces its first compilation, so let that be a trivial one."""
    import tensorflow as tf

    with hushed():
        tf.function(tf.negative, jit_compile=True, autograph=False)(tf.ones([1]))
