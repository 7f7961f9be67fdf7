"""Running the tools as a user does."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from tqdm import tqdm

from hierattn.cli.main import main
from hierattn.config.loading import Request
from hierattn.runs.configuring import resolve

REPOSITORY = Path(__file__).parents[1]
#: The demo, cut down to seconds.
SMALL = [
    "data.scenes=60", "text.min_count=1", "evaluation.meteor=false", "decoding.max_steps=4", "model.embedding=8",
    "model.units=8", "model.local_units=8", "model.projection=8", "discriminator.units=8",
]  # fmt: skip


def brief(**steps):
    return [
        f"phases.{name}={{steps: {count}, batch_size: 4, validations: 2, rollouts: 2}}" for name, count in steps.items()
    ]


UNOPTIMIZED = """
import runpy, sys
from hierattn.system.runtime import start_tensorflow
start_tensorflow()
sys.modules["tensorflow"].config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def start(tool, *arguments, environment=None, optimized=False, **options):
    command = [sys.executable, *["-c", UNOPTIMIZED] * (not optimized), REPOSITORY / "tools" / f"{tool}.py"]
    command += map(str, arguments)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | (environment or {}), **pipes, **options)


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return output, errors


def here(*arguments):
    """In this process, which saves starting TensorFlow."""
    return main([str(argument) for argument in arguments])


def refusal(capsys, *arguments):
    capsys.readouterr()
    assert here(*arguments) == 1
    line = capsys.readouterr().err.splitlines()[-1]
    assert line.startswith("error: ")
    return line


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def weights(run, phase="*"):
    return {
        f"{path.parent.name}/{path.stem}/{name}": array
        for path in run.glob(f"phases/{phase}/*.safetensors")
        for name, array in load_file(path).items()
    }


def assert_same_weights(ours, theirs):
    assert ours and ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def load_config(experiment, data=None, root=None, settings=()):
    return resolve(Request(experiment, data, root, settings)).config


def stop_at(monkeypatch, label, step):
    """Sends this process SIGTERM, once, when the named progress bar reaches the step."""
    update = tqdm.update

    def counting(bar, n=1):
        update(bar, n)
        if getattr(bar, "desc", None) == label and bar.n == step:
            monkeypatch.setattr(tqdm, "update", update)
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(tqdm, "update", counting)
