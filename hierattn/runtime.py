"""Starting TensorFlow: quietly, and with the settings that must come before its import."""

import os
import sys
import tempfile
import warnings


def start_tensorflow() -> None:
    """For commands. A program that imports hierattn keeps its own logging and environment."""
    verbose = "TF_CPP_MIN_LOG_LEVEL" in os.environ and os.environ["TF_CPP_MIN_LOG_LEVEL"] != "3"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if verbose or "tensorflow" in sys.modules:
        return
    warnings.filterwarnings("ignore", module=r"(google|tensorflow|keras|tf_keras|official)")
    # Some of TensorFlow's start-up lines are written before its log level is read.
    sys.stderr.flush()
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            import tensorflow as tf

            tf.config.list_physical_devices()
        finally:
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)
    import absl.logging

    tf.get_logger().setLevel("ERROR")
    absl.logging.set_verbosity("error")
