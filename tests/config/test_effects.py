"""Settings do what they say."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from commands import SMALL, brief, here, load_config, refusal
from photos import TOY, folder_of

import hierattn
from hierattn.cli.train import held_out_scores, worse_phases
from hierattn.config.loading import Request
from hierattn.config.schema import Text
from hierattn.config.summary import warnings_about
from hierattn.data.records.batches import CaptionedImages
from hierattn.data.records.folder import Records
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.metrics import meteor
from hierattn.runs.configuring import resolve
from hierattn.runs.run import Run
from hierattn.training.step import add_weights
from hierattn.training.validation import Validation


def test_samples_count_equally_however_few_the_references():
    batch = add_weights({"captions": tf.constant([[[3], [0], [0]], [[3], [3], [0]]]), "image": tf.range(2)})
    np.testing.assert_allclose(batch["sample_weight"], np.full((2, 3), 1 / 6))


@pytest.mark.slow
@pytest.mark.parametrize("per_image", [1, 2, 5])
def test_an_epoch_shows_every_caption_once_and_can_be_rejoined(tmp_path, per_image):
    counts = [1, 1, 2, 3, 7, 12, 5, 1]
    examples = [
        hierattn.Example(str(i), [f"w{i}x{n}" for n in range(c)], np.ones((1, 1))) for i, c in enumerate(counts)
    ]
    others = {name: [hierattn.Example(name, ["x"], np.ones((1, 1)))] for name in ("val", "test")}
    hierattn.write_records(tmp_path, {"train": examples, **others}, "mine", shard_size=3)
    vocabulary = Vocabulary.build([text for example in examples for text in example.captions], Text(min_count=1))
    images = CaptionedImages(Records(tmp_path), "train", vocabulary)
    steps = int(images.steps_per_epoch(1, per_image))

    def shown(start, count):
        return [
            b["captions"][0, :, 0].numpy().tolist()
            for b in images.batches(["global"], 1, per_image, 0, start).take(count)
        ]

    stream = shown(0, 2 * steps)
    for epoch in (stream[:steps], stream[steps:]):
        assert Counter(filter(None, sum(epoch, []))) == Counter(range(3, 3 + sum(counts)))
    assert shown(steps + 3, 4) == stream[steps + 3 : steps + 7]


def test_start_from_adopts_only_what_the_weights_fix(demo, capsys):
    model = load_config("hier_mle_10_objects", "custom", ".", [f"start_from={demo[0]}"]).model
    assert (model.units, model.objects, model.dropout, model.attention_penalty) == (48, 6, 0.5, 1)
    message = refusal(capsys, "train", "global_mle", "--start-from", demo[0])
    assert "hierarchical" in message and "global" in message


def test_a_frozen_discriminator_must_have_been_trained(tmp_path, capsys):
    settings = ["phases.discriminator=null", "phases.policy_gradient.discriminator_steps=0"]
    assert "nothing has trained" in refusal(capsys, "train", "hier_pg", "--out", tmp_path, "--set", *settings)


@pytest.mark.parametrize(
    ("experiment", "setting"),
    [
        ("context_ce", "model.attention_penalty=2"),
        ("global_mle", "model={local_units: 9}"),
        ("global_mle", "data.local_encoder.objects=3"),
        ("hier_mle", "phases.mle.rollouts=3"),
        ("hier_mle", "discriminator.units=3"),
        ("hier_pg", "phases.discriminator.learning_rate=0.1"),
        ("hier_pg", "model.rank=3"),
    ],
)
def test_an_ignored_setting_gets_a_warning(experiment, setting):
    plain, changed = Request(experiment), Request(experiment, settings=[setting, "model.dropout=0.1"])
    assert not warnings_about(*resolve(plain))
    (warning,) = warnings_about(*resolve(changed))
    assert setting.partition("=")[0] in warning


@pytest.mark.slow
def test_only_the_encoders_that_are_read_run_and_a_reused_phase_gets_meteor(tmp_path, monkeypatch):
    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda *_: None)
    monkeypatch.setattr(Validation, "draw", lambda *_: None)
    command = ["train", "hier_mle", "--data", "custom", "--root", folder_of(tmp_path / "photos", 11), "--set", *SMALL]
    command += [*TOY, "model.kind=global", "data.local_encoder.kind=detr", *brief(mle=1)]
    assert here(*command, "--out", tmp_path / "first") == 0
    assert list(Records(Path(Run.open(tmp_path / "first").records)).shapes) == ["global"]
    monkeypatch.setattr("hierattn.training.job.has_java", lambda: True)
    monkeypatch.setattr(meteor, "meteor", lambda *_: 0.25)
    assert here(*command, "evaluation.meteor=true", "--out", tmp_path / "second", "--reuse", tmp_path / "first") == 0
    assert json.loads((tmp_path / "second/metrics.json").read_text())["mle"]["meteor"] == 25


@pytest.mark.parametrize(("settings", "default"), [([], "mle"), (["evaluation.default_phase=last"], "scst")])
def test_a_phase_that_did_harm_is_named_and_is_not_the_default(settings, default, tmp_path):
    run = Run(tmp_path, load_config("context_rl", settings=settings), Vocabulary([], Text()), {}, {})
    for phase, cider in (("mle", 46.0), ("scst", 30.0)):
        run.finish_phase(phase, {"best": {"cider": cider}})
    text = " ".join(worse_phases(run))
    assert run.default_phase == default and "scst made validation worse" in text and "best phase is mle" in text


def test_with_few_images_a_fine_tuned_run_reports_its_loss_and_captions_before_and_after(tmp_path):
    run = Run(tmp_path, load_config("hier_mle"), Vocabulary([], Text()), {}, {})
    run.finish_phase("mle", {"best": {"cider": 0.0}})
    for phase, caption, loss in (("0.untrained", "A dog.", 55.8), ("mle", "Archive photo: dog.", 1.7)):
        run.save_test(phase, [{"image_id": "a.jpg", "caption": caption}], {"loss": loss})
    text = "\n".join(held_out_scores(run, {}))
    assert "55.8 before training, and is 1.7 now" in text and "nearer" in text and "after:  Archive photo: dog." in text
