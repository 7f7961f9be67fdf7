"""The first use of the default model, which converts it, fits a small laptop."""

import json
import os
import sys

import pytest
from commands import start

from hierattn.data.datasets import scenes

#: The cap counts memory that is reserved and never touched, such as the threads' stacks, so it is the looser limit.
CAP, PEAK = 3.5e9, 2.3e9


@pytest.mark.real_weights
@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limit on memory")
def test_the_first_use_of_smolvlm_ends_under_a_cap_on_memory(tmp_path):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (int(CAP), int(CAP)))

    scenes.draw(0).save(picture := tmp_path / "a.png")
    defaults = {"HIERATTN_CACHE": str(tmp_path / "cache"), "HIERATTN_ENGINE": "auto", "HIERATTN_PRECISION": ""}
    process = start("caption", "smolvlm", picture, "--json", environment=defaults, optimized=True, preexec_fn=cap)
    output, messages = process.stdout.read(), process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and "Converting the language model" in messages and "on TensorFlow" not in messages, messages
    print(f"Peak memory: {usage.ru_maxrss * 1024 / 1e9:.2f} GB")
    assert json.loads(output)[0]["caption"] and usage.ru_maxrss * 1024 < PEAK
