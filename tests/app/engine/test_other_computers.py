"""Computers that we do not have. Each is simulated by what its system would answer."""

import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from hierattn.app.engine import convert, library
from hierattn.models.graph import Graph
from hierattn.system import processor, runtime


@pytest.mark.parametrize(
    ("system", "has_cudnn", "finds_gpu", "is_asked", "has_engine"),
    [("win32", True, False, False, True), ("linux", False, False, False, True), ("linux", True, False, True, True),
     ("linux", True, True, True, False)],
)  # fmt: skip
def test_with_an_nvidia_driver_the_engine_is_off_only_if_the_gpu_is_used(
    system, has_cudnn, finds_gpu, is_asked, has_engine, monkeypatch
):
    asked = []
    with monkeypatch.context() as patch:
        patch.setenv("HIERATTN_ENGINE", "auto")
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        patch.setattr(runtime.shutil, "which", lambda name: f"/usr/bin/{name}")
        patch.setattr(runtime, "_has_cudnn", lambda: has_cudnn)
        patch.setattr(runtime, "import_tensorflow_quietly", lambda: None)
        patch.setattr(runtime, "has_gpu", lambda: asked.append(True) or finds_gpu)
        patch.delitem(sys.modules, "tensorflow")
        patch.setattr(sys, "platform", system)
        assert (library.is_preferred(), bool(asked)) == (has_engine, is_asked)


def test_without_proc_the_processors_features_come_from_numpy_and_openvino(monkeypatch, tmp_path):
    if not (listed := set(processor.processor_flags())):
        pytest.skip("this is no x86 processor")
    monkeypatch.setattr(processor, "CPUINFO", tmp_path / "absent")
    found = set(processor.processor_flags.__wrapped__())
    assert listed & {"avx2", "avx512_vnni", "avx512_bf16"} <= found and found - {"avx512_bf16"} <= listed


def test_conversion_is_checked_on_the_processor_and_without_tensor_float_32(monkeypatch, tmp_path):
    """The stand-in for a recent GPU rounds whenever it is allowed to."""
    rows, call, devices = np.ones((2, 3), np.float32), Graph.__call__, []
    function = tf.function(lambda x: [x * 2]).get_concrete_function(tf.TensorSpec(rows.shape))

    def on_ampere(graph, *inputs):
        devices.append(context.context().device_name)
        return [
            x * (1.003 if tf.config.experimental.tensor_float_32_execution_enabled() else 1)
            for x in call(graph, *inputs)
        ]

    monkeypatch.setattr(Graph, "__call__", on_ampere)
    tf.config.experimental.enable_tensor_float_32_execution(True)
    try:
        convert.write(Graph(function, [rows]), "float32", tmp_path / "network.xml")
        assert tf.config.experimental.tensor_float_32_execution_enabled() and devices[0].endswith("CPU:0")
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(False)
