import dataclasses
import re

import pytest
from commands import load_config

from hierattn.config.convert import build, flatten
from hierattn.config.schema import Config
from hierattn.config.yaml_files import EXPERIMENTS
from hierattn.errors import UserError

METHODS = sorted(path.stem for path in EXPERIMENTS.glob("*.yaml") if not path.stem.startswith("faster_rcnn"))


def test_coco_has_the_papers_schedule_and_the_released_size():
    config = load_config("hier_pg", "coco", "anywhere")
    mle, discriminator, policy = config.phases.values()
    assert (mle.epochs, mle.batch_size, mle.captions_per_image, mle.learning_rate) == (10, 32, 1, 1e-3)
    assert (discriminator.steps, policy.epochs, policy.learning_rate, policy.rollouts, policy.discriminator_steps) == (
        2500,
        1,
        1e-4,
        16,
        1,
    )
    assert (config.model.embedding, config.model.units, config.model.local_units, config.model.projection) == (
        512,
        512,
        1024,
        None,
    )


@pytest.mark.parametrize("data", [path.stem for path in (EXPERIMENTS / "data").glob("*.yaml")])
def test_every_method_loads_on_every_data_set_and_survives_storage(data):
    for method in METHODS:
        config = load_config(method, data)
        assert build(Config, dataclasses.asdict(config)) == config


def test_data_overrides_method_and_for_data_overrides_data_and_set_overrides_all(tmp_path):
    path = tmp_path / "mine.yaml"
    text = "\ufeffextends: hier_mle\r\nmodel: {units: 1, embedding: 1}\r\n"
    text += "for_data: {scenes: {model: {units: 2, local_units: 2}}}"
    path.write_text(text, encoding="utf-8")
    config = load_config(str(path), settings=["model.local_units=3", "phases.mle.learning_rate=1e-5"])
    assert (config.model.embedding, config.model.units, config.model.local_units) == (
        load_config("hier_mle").model.embedding,
        2,
        3,
    )
    assert list(config.phases) == ["mle"] and config.phases["mle"].learning_rate == 1e-5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model.unitz=3", "did you mean model.units"),
        ("phases.mel.epochs=3", "did you mean mle"),
        ("model.kind=hierarchal", "did you mean hierarchical"),
        ("model.units=1.5", "whole number"),
        ("model.dropout=0,5", "must be a number"),
        ("model.gate=maybe", "true or false"),
        ("model=3", "must hold keys"),
        ("seed", "key=value"),
        ("discriminator.kind=none", "needs a discriminator"),
        ("data.local_encoder.kind=none", "reads local features"),
        ("phases.mle=null", "samples from a trained captioner"),
        ("phases.policy_gradient.objective=gumbel phases.policy_gradient.cider_weight=5", "not for CIDEr"),
        ("phases.policy_gradient.objective=scst phases.policy_gradient.reward=constant", "gradient is zero"),
        ("phases.policy_gradient.baseline=image_mean", "belongs to scst"),
        ("phases.policy_gradient.objective=scst phases.policy_gradient.baseline=image_mean", "at least 2"),
        ("phases.policy_gradient.label_smoothing=0.1", "need the mle objective"),
        ("phases.policy_gradient.reward=none", "no reward"),
        ("phases.mle.retrieval_weight=1", "retrieval_weight is a reward, and mle takes none"),
        ("phases.policy_gradient.feature_matching=1", "need the gumbel objective"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(UserError, match=message):
        load_config("hier_pg", settings=settings.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 2.*twice"),
        ("model:\n\tunits: 3", "line 2"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("a: " + "[" * 5000, "limit"),
        ("\n".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}' if i else 'x'] * 9)}]" for i in range(12)), "limit"),
        ("extends: ./bad.yaml", "extends itself"),
        ("", "must hold settings"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(str(tmp_path / "bad.yaml"))


def test_the_manual_names_every_setting():
    named = set(
        re.findall(r"\w+", " ".join(re.findall("`(.*?)`", (EXPERIMENTS.parent / "docs/configuration.md").read_text())))
    )
    assert {key.split(".")[-1] for key, _ in flatten(dataclasses.asdict(load_config("hier_pg")))} <= named | {
        "code",
        "objective_code",
        "reward_code",
    }  # Those three are stored, and never set.
