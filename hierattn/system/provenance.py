"""Where a result came from: the software, the hardware and the command."""

import contextlib
import os
import platform
import re
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[2]


def version_of(*names: str) -> str:
    """The version of the first of these packages that is installed. It imports none of them."""
    return next((found.version for name in names for found in metadata.distributions(name=name)), "unknown")


def versions() -> dict[str, str]:
    tensorflow = version_of("tensorflow", "tensorflow-cpu", "tf-nightly")
    return {"hierattn": version_of("hierattn"), "tensorflow": tensorflow, "keras": version_of("keras")}


def _commit(folder: Path) -> str | None:
    """It ends in `-dirty` if a tracked file has been changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True, timeout=20
        ).stdout.strip()
    return None


def _processor() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8")):
            return found[1]
    return platform.processor() or platform.machine()


def provenance() -> dict[str, Any]:
    import tensorflow as tf

    gpus = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.list_physical_devices("GPU")]
    return {
        **versions(),
        "python": platform.python_version(),
        "commit": _commit(CHECKOUT) if (CHECKOUT / ".git").exists() else None,
        "system": platform.platform(),
        "processor": _processor(),
        "cores": os.cpu_count(),
        "gpus": [gpu.get("device_name", "unnamed") for gpu in gpus],
        "command": shlex.join(sys.argv),
    }
