"""What a command does before its work."""

import subprocess
import sys

import pytest
import tensorflow as tf
from commands import REPOSITORY, here

from hierattn.system import runtime

SLIPS = [
    "--help", "serve --help", "--version", "caption smolvlm a.jpg --bean 3", "caption smolvlm absent",
    "caption absent .",
    "train hier_pg --data custom --root absent", "train absent", "train hier_pg --set model.unit=3",
    "train hier_pg --start-from absent", "train hier_pg --reuse absent", "prepare --data custom --root absent",
    "evaluate absent", "export absent", "serve absent", "compare absent other", "reproduce --data coco --root absent",
    "train_detector faster_rcnn --data coco --root absent", "score --references absent --candidates absent",
    "import_original absent --vocabulary absent --out run",
]  # fmt: skip


def test_help_and_slips_never_import_tensorflow(tmp_path):
    script = """if True:
        import sys
        from hierattn.cli.main import main
        for line in sys.argv[1:]:
            try:
                assert main(line.split()) == 1, line
            except SystemExit:
                pass
            assert not {"tensorflow", "keras", "matplotlib", "fastapi"} & set(sys.modules), line
    """
    done = subprocess.run([sys.executable, "-c", script, *SLIPS], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_version_names_tensorflow_and_keras(capsys):
    with pytest.raises(SystemExit):
        here("--version")
    output = capsys.readouterr().out
    assert f"TensorFlow {tf.__version__}" in output and "unknown" not in output.partition("Keras")[2]


@pytest.mark.parametrize("has_gpu", [False, True])
def test_the_device_is_named_and_an_idle_gpu_gets_a_warning(has_gpu, monkeypatch, capsys):
    monkeypatch.setattr(runtime.shutil, "which", lambda name: name)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [tf.config.PhysicalDevice("0", "GPU")] * has_gpu)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: {"device_name": "T4"})
    runtime.start_on_device()
    errors = capsys.readouterr().err
    assert errors.startswith("Device: GPU (T4)" if has_gpu else "Device: CPU") and ("NVIDIA" in errors) != has_gpu
