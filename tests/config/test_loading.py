import dataclasses
import json
import re

import pytest
from commands import load_config

from hierattn.config.loading import Request
from hierattn.config.schema import Config
from hierattn.config.summary import caveats_of_scores, main_settings, warnings_about
from hierattn.config.trees import flatten
from hierattn.config.validation import build
from hierattn.config.yaml_files import EXPERIMENTS, our_data_sets, our_experiments
from hierattn.runs.configuring import resolve
from hierattn.system.errors import UserError

METHODS = [name for name in our_experiments() if not name.startswith("faster_rcnn")]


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


@pytest.mark.slow
@pytest.mark.parametrize("data", [path.stem for path in (EXPERIMENTS / "data").glob("*.yaml")])
def test_every_method_loads_on_every_data_set_and_survives_storage(data):
    for method in METHODS:
        config = load_config(method, data)
        assert build(Config, dataclasses.asdict(config)) == config


def written(tmp_path, text, name="mine.yaml"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return str(tmp_path / name)


def test_the_order_is_defaults_then_data_then_experiment_then_set(tmp_path):
    data = "extends: custom\nmodel: {embedding: 2, units: 2, local_units: 2}"
    text = "\ufeffextends: hier_mle\r\nmodel: {units: 3, local_units: 3}\r\n"
    text += "defaults: {model: {objects: 1, embedding: 1, units: 1, local_units: 1}}"
    request = Request(written(tmp_path, text), written(tmp_path, data, "set.yaml"), ".", ["model.local_units=4"])
    config, layers = resolve(request)
    model = config.model
    assert (model.objects, model.embedding, model.units, model.local_units) == (1, 2, 3, 4)
    assert ["model.units", "3", "mine.yaml"] in main_settings(config, layers)
    assert ["phases.mle.epochs", "20", "custom.yaml"] in main_settings(config, layers)
    assert ["phases.mle.learning_rate", "0.001", "the defaults in hier_mle.yaml"] in main_settings(config, layers)


@pytest.mark.parametrize("data", our_data_sets())
@pytest.mark.parametrize("parent", ["hier_pg", "hier_best", "gan1_scst_coatt", "hier_pg_tuned", "finetune_scst"])
def test_what_the_user_wrote_wins_over_every_file_of_ours(tmp_path, parent, data):
    phases = {name: {"epochs": 3, "learning_rate": 0.125} for name in load_config(parent, data).phases}
    own = {"extends": parent, "model": {"units": 1024}, "discriminator": {"learning_rate": 0.5}, "phases": phases}
    config = load_config(written(tmp_path, json.dumps(own)), data)
    assert config.discriminator.learning_rate == 0.5 and (parent == "finetune_scst" or config.model.units == 1024)
    for phase in config.phases.values():
        assert phase.step_count(per_epoch=7) == 21
        assert phase.objective == "discriminator" or phase.learning_rate == 0.125


def test_epochs_unset_an_earlier_steps_but_not_the_users_own_bound(tmp_path):
    path = written(tmp_path, "extends: hier_mle\nphases: {mle: {steps: 5, max_steps: 25}}")
    assert load_config(path, settings=["phases.mle.epochs=3"]).phases["mle"].step_count(10) == 25


def test_an_experiment_that_overrides_the_users_data_file_says_so(tmp_path):
    data = written(tmp_path, "extends: custom\ndata: {global_encoder: {kind: dinov2}}")
    (warning,) = warnings_about(*resolve(Request("hier_best", data, ".")))
    assert "hier_best.yaml overrides data.global_encoder.kind in mine.yaml" in warning


@pytest.mark.parametrize("data", ["flickr8k", "flickr30k", "coco", "coco_small", "coco_tiny", "custom"])
def test_the_best_recipe_has_its_own_encoder_on_all_photographs(data):
    assert load_config("hier_best", data).data.global_encoder.kind == "siglip"


def test_flickr8k_has_the_scale_that_the_manual_gives():
    model, (mle, discriminator, policy) = (config := load_config("hier_pg", "flickr8k")).model, config.phases.values()
    assert (model.units, mle.epochs, mle.learning_rate, discriminator.steps, policy.steps) == (
        128,
        10,
        4e-3,
        2500,
        3000,
    )
    mle, scst = load_config("hier_best", "flickr8k").phases.values()
    assert (mle.step_count(375), scst.step_count(375), scst.learning_rate) == (3750, 5250, 4e-4)


@pytest.mark.parametrize("name", ["local_mle", "experiments/local_mle.yaml", "experiments/yan/local_mle.yaml"])
def test_an_experiment_is_found_in_any_of_our_folders(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(name).model.kind == "local"
    with pytest.raises(UserError, match="no experiment mine/local_mle.yaml"):
        load_config("mine/local_mle.yaml")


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
        ("model.units=true", "must be a number, not True"),
        ("model.units=0", "model.units must be at least 1, not 0"),
        ("model.dropout=.nan", "model.dropout must be at"),
        ("model.output=deap", "did you mean deep"),
        ("phases.mle.epoch=3", "did you mean phases.mle.epochs"),
        ("phases.mle=3", "must hold keys"),
        ("data.global_encoder.kind=resnet", "data.global_encoder.kind cannot be 'resnet'; did you mean resnet50"),
        ("model.kind=smolvlm-3b", "no run or preset smolvlm-3b; did you mean smolvlm-"),
        ("seed", "key=value"),
        ("discriminator.kind=none", "needs a discriminator"),
        ("data.local_encoder.kind=none", "reads local features"),
        ("phases.mle=null", "samples from a trained captioner"),
        (
            "phases.policy_gradient.objective=gumbel phases.policy_gradient.cider_weight=5",
            "objective gumbel does not read it",
        ),
        ("phases.policy_gradient.objective=scst phases.policy_gradient.reward=constant", "gradient is zero"),
        ("phases.policy_gradient.baseline=image_mean", "cannot be 'image_mean'"),
        ("phases.policy_gradient.objective=scst phases.policy_gradient.baseline=image_mean", "at least 2"),
        ("phases.policy_gradient.label_smoothing=0.1", "policy_gradient does not read it"),
        ("phases.policy_gradient.reward=none", "no reward"),
        ("phases.policy_gradient.reward=[cidre]", "did you mean cider"),
        ("phases.policy_gradient.reward=[cider] phases.policy_gradient.cider_weight=1", "given twice"),
        ("phases.mle.reward=[cider]", "mle does not read it"),
        ("phases.mle.kl_weight=1", "mle does not read it"),
        ("evaluation.choose_by=rouge", "did you mean rouge_l"),
        ("phases.mle.retrieval_weight=1", "objective mle does not read it"),
        ("phases.policy_gradient.feature_matching=1", "policy_gradient does not read it"),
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
        re.findall(
            r"\w+", " ".join(re.findall("`(.*?)`", (EXPERIMENTS.parent / "docs/research/configuration.md").read_text()))
        )
    )
    assert {key.split(".")[-1] for key, _ in flatten(dataclasses.asdict(load_config("hier_pg")))} <= named | {
        "code",
        "objective_code",
        "reward_code",
    }  # Those three are stored, and never set.


def test_coco_gets_the_tuned_gumbel_settings_and_a_word_on_detr():
    gumbel = load_config("gan7_gumbel_st_fm", "coco")
    assert (gumbel.phases["gumbel"].temperature, gumbel.phases["gumbel"].feature_matching) == (0.25, 0.1)
    assert "DETR" in caveats_of_scores(load_config("hier_pg", "coco"))[0]
    assert not caveats_of_scores(gumbel) and not caveats_of_scores(load_config("hier_pg", "flickr8k"))
