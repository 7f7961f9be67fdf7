"""How outside classes are found, and how their settings are checked."""

import sys

import pytest
from commands import load_config

from hierattn import UserError
from hierattn.config.loading import Request
from hierattn.config.trees import is_outside
from hierattn.runs.configuring import resolve
from hierattn.runs.reuse import phase_digest

MODULE = """
from typing import Literal
import hierattn

class Model(hierattn.models.GlobalCaptioner):
    def __init__(self, depth: int = {depth}, mode: Literal["a", "b"] = "a", sizes: list[int] = (), **kwargs):
        super().__init__(**kwargs)

class Cost(hierattn.Reward):
    def __init__(self, cost: float, **kwargs):
        super().__init__(**kwargs)
"""


def experiment(folder, name="own", depth=2):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(MODULE.format(depth=depth))
    (folder / "it.yaml").write_text(f"extends: context_rl\nmodel: {{kind: '{name}:Model'}}")
    return str(folder / "it.yaml")


def test_own_and_inherited_settings_are_stored_with_their_defaults(tmp_path):
    config = load_config(experiment(tmp_path), settings=["model.mode=b", "model.sizes=[1, 2]"])
    expected = {"depth": 2, "mode": "b", "sizes": [1, 2], "units": 48, "gate": True}
    assert expected.items() <= config.model.code.settings.items() and config.model.branches == ("global",)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["model.dept=3"], "unknown setting model.dept of own:Model; did you mean depth"),
        (["model.depth=1.5"], "model.depth must be a whole number, not 1.5"),
        (["model.mode=c"], "model.mode cannot be 'c'"),
        (["model.sizes=3"], "must be a list"),
        (["model.kind=own:Modle"], "did you mean Model"),
        (["model.kind=own:Cost"], "subclass of hierattn.CaptionModel"),
        (["model.kind=own.py:Model"], "must be module:Class"),
        (["model.kind=absent:Model"], "no module absent beside the experiment file"),
        (["model.kind=global", "model.depth=3"], "unknown setting model.depth"),
        (["model.kind=global", "model.code={folder: x}"], "unknown setting model.code"),
        (["phases.scst.reward=own:Cost"], "needs the setting phases.scst.reward.cost"),
        (["phases.mle.reward=own:Cost", "phases.mle.reward.cost=1"], "the objective mle does not read it"),
    ],
)
def test_refusals(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        load_config(experiment(tmp_path), settings=settings)


def test_modules_of_one_name_stay_apart_and_shadow_nothing(tmp_path):
    first, second = (load_config(experiment(tmp_path / str(depth), "json", depth)) for depth in (3, 4))
    assert [config.model.code.settings["depth"] for config in (first, second)] == [3, 4]
    assert hasattr(sys.modules["json"], "dumps")


def test_a_phases_digest_follows_the_code_and_not_its_place(tmp_path):
    here, there, edited = (experiment(tmp_path / name) for name in ("here", "there", "edited"))
    with (tmp_path / "edited/own.py").open("a") as module:
        module.write("Model.extra = 1\n")
    digests = [phase_digest(load_config(path), "mle") for path in (here, there, edited)]
    assert digests[0] == digests[1] != digests[2]


def test_a_data_file_runs_no_code_without_trust(tmp_path):
    (tmp_path / "theirs.py").write_text(f"import hierattn\nopen({str(tmp_path / 'ran')!r}, 'w')\nIt = hierattn.Encoder")
    (tmp_path / "data.yaml").write_text("extends: scenes\ndata: {global_encoder: {kind: 'theirs:It'}}")
    with pytest.raises(UserError, match="theirs:It.*--trust-code"):
        load_config("hier_mle", str(tmp_path / "data.yaml"))
    assert not (tmp_path / "ran").exists()
    config = resolve(Request("hier_mle", str(tmp_path / "data.yaml"), trust_code=True)).config
    assert is_outside(config.data.global_encoder.kind) and (tmp_path / "ran").exists()


def test_a_class_is_unchanged_by_edits_to_what_it_does_not_use(tmp_path):
    def digests(extra="", width=3, cost="float"):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        path = experiment(folder)
        source = MODULE.format(depth="wide()").replace("cost: float", f"cost: {cost}")
        (folder / "own.py").write_text(f"WIDTH = {width}\ndef wide():\n    return WIDTH\n{source}{extra}")
        config = load_config(path, settings=["phases.scst.reward=[{kind: 'own:Cost', cost: 1, weight: -2}]"])
        return config.model.code.digest, config.phases["scst"].reward_terms["Cost"].code.digest

    model, reward = digests()
    assert digests("import os  # A comment.\nUNUSED = 1") == (model, reward)
    assert digests(cost="int")[0] == model and digests(cost="int")[1] != reward
    assert digests(width=4)[0] != model and digests(width=4)[1] == reward
    assert digests("Model.step = None")[0] != model


@pytest.mark.parametrize(
    "text", ["phases: {scst: {reward: [cider, 'own:Cost']}}", "evaluation: {metrics: {mine: 'own:Cost'}}"]
)
def test_a_data_file_cannot_slip_code_into_a_list_or_a_metric(tmp_path, text):
    (tmp_path / "data.yaml").write_text(f"extends: scenes\n{text}")
    with pytest.raises(UserError, match="--trust-code"):
        load_config("context_rl", str(tmp_path / "data.yaml"))
