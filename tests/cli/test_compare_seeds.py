from types import SimpleNamespace

import pytest
from commands import load_config

from hierattn.cli.compare import seed_groups
from hierattn.metrics.comparison import Comparison
from hierattn.metrics.evidence import Evidence


def test_runs_that_differ_only_in_their_seeds_are_one_column():
    def run(experiment, seed):
        return SimpleNamespace(config=load_config(experiment, settings=[f"seed={seed}"]), fingerprint="the same")

    runs = {"a1": run("hier_mle", 1), "b0": run("global_mle", 0), "a0": run("hier_mle", 0), "b1": run("global_mle", 1)}
    groups = seed_groups(runs)
    assert groups == [["a0", "a1"], ["b0", "b1"]] and seed_groups({x: runs[x] for x in ("a0", "a1")}) == [
        ["a0"],
        ["a1"],
    ]
    references = {str(image): [f"a dog number {image}"] for image in range(30)}
    right, wrong = {image: texts[0] for image, texts in references.items()}, dict.fromkeys(references, "cats")
    captions = {"a0": right, "a1": wrong, "b0": wrong, "b1": wrong}
    comparison = Comparison(references, captions, False, Evidence(None, None), groups=groups)
    gap, low, high = comparison.summary()["differences"]["b0"]["rouge_l"]
    assert gap == pytest.approx(-50) and low < -100 and high > 0  # One lucky seed shows nothing.
    assert "a0 (2 seeds)" in comparison.table("test") and "50.0 ± 70.7" in comparison.table("test")
