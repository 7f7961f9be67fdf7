"""The first use of the default model, which converts it, fits a small laptop."""

import json
import re
import sys
import time
from pathlib import Path

import pytest
from commands import start

from hierattn.data.datasets import scenes

#: The cap counts memory that is reserved and never touched, such as the threads' stacks, so it is the looser limit.
CAP, PEAK = 3.5e9, 2.3e9


def peak_memory(process):
    """Follows the process to its end. Its `ru_maxrss` would start at the size of the tests' own process."""
    peak = 0
    while process.poll() is None:
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
            peak = 1024 * int(found[1])
        time.sleep(0.1)
    return peak


@pytest.mark.real_weights
@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limit on memory")
def test_the_first_use_of_smolvlm_ends_under_a_cap_on_memory(tmp_path):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (int(CAP), int(CAP)))

    scenes.draw(0).save(picture := tmp_path / "a.png")
    defaults = {"HIERATTN_CACHE": str(tmp_path / "cache"), "HIERATTN_ENGINE": "auto", "HIERATTN_PRECISION": ""}
    process = start("caption", "smolvlm", picture, "--json", environment=defaults, optimized=True, preexec_fn=cap)
    peak = peak_memory(process)
    output, messages = process.communicate()
    assert process.returncode == 0, messages
    assert "Converting the language model" in messages and "on TensorFlow" not in messages
    print(f"Peak memory: {peak / 1e9:.2f} GB")
    assert json.loads(output)[0]["caption"] and 1e9 < peak < PEAK
