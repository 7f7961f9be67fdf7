"""HIERATTN_OTHER_STACK names the `hierattn` command of a wheel installed under the other major version of Keras."""

import json
import os
import subprocess

import pytest
from commands import SMALL, brief, here

from hierattn.runs.run import Run

OTHER = os.environ.get("HIERATTN_OTHER_STACK")
pytestmark = pytest.mark.skipif(not OTHER, reason="HIERATTN_OTHER_STACK is not set; .ci/run sets it")


def there(folder, *arguments):
    done = subprocess.run([OTHER, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def default_scores(run):
    return Run.read(run).metrics()[Run.read(run).default_phase].items()


@pytest.mark.slow
def test_the_installed_command_trains_away_from_the_checkout_and_its_run_loads_here(tmp_path, capsys):
    there(
        tmp_path,
        "train",
        "gan2_scst_coatt_cider",
        "--out",
        "run",
        "--set",
        *SMALL,
        *brief(mle=30, discriminator=2, scst=2),
    )
    assert here("evaluate", tmp_path / "run", "--json", "--no-meteor") == 0
    assert json.loads(capsys.readouterr().out).items() >= default_scores(tmp_path / "run")


def test_a_run_from_here_loads_there(demo, tmp_path):
    scores = json.loads(there(tmp_path, "evaluate", demo[0], "--json", "--no-meteor", "--out", "results.json"))
    assert [scores[name] for name, _ in default_scores(demo[0])] == pytest.approx(
        [value for _, value in default_scores(demo[0])]
    )
