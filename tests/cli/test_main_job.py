"""What `tools/train.py experiments/hier_pg.yaml` leaves behind."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from commands import REPOSITORY, here, refusal, snapshot

from hierattn.data.datasets import scenes
from hierattn.data.records.batches import in_order
from hierattn.data.records.folder import Records
from hierattn.runs.decoder import Decoder
from hierattn.runs.restoring import load_captioner
from hierattn.runs.run import Run
from hierattn.training.evaluation import CaptionedSplit

SAME = ["hier_pg", "--set", "evaluation.meteor=false"]


@pytest.fixture(scope="module")
def tested(demo):
    run = Run.open(demo[0])
    records = Records(Path(run.records))
    batch = next(iter(in_order(records, "test", ["global", "local"], 1000, pictures=True)))
    return run, records, batch, Decoder(run, load_captioner(run), run.config.decoding)


def test_metrics_and_messages(demo):
    folder, output, errors = demo
    metrics = json.loads((folder / "metrics.json").read_text())
    assert list(metrics) == ["mle", "policy_gradient"]
    assert list(metrics["mle"]) == [
        "bleu_1",
        "bleu_2",
        "bleu_3",
        "bleu_4",
        "meteor",
        "rouge_l",
        "cider",
        "self_retrieval",
    ]
    assert (
        metrics["mle"]["bleu_4"] > 70
        and metrics["mle"]["cider"] / 2 < metrics["policy_gradient"]["cider"] != metrics["mle"]["cider"]
    )
    assert f"tensorboard --logdir '{folder}/tensorboard'" in output and "demo" in output and "CIDEr" in output
    assert "warning" not in errors.lower() and "tensorflow" not in errors.lower()


def test_each_phase_keeps_its_own_best_weights(demo):
    run = Run.open(demo[0])
    for phase in ("mle", "policy_gradient"):
        result = run.result(phase)
        assert result["best"] == max(result["validation"], key=lambda row: row["cider"]) and result["best"]["step"] > 0


def test_the_discriminator_learns_which_caption_fits(demo):
    end = Run.open(demo[0]).result("discriminator")["validation"][-1]
    assert end["discriminator_accuracy"] > 0.65  # It cannot pass 0.75 while the samples are as good as the references.
    assert end["discriminator_score_real"] > 2 * end["discriminator_score_mismatched"]


def test_tensorboard(demo):
    events = (
        event
        for path in (demo[0] / "tensorboard").iterdir()
        for event in tf.compat.v1.train.summary_iterator(str(path))
    )
    assert {value.tag for event in events for value in event.summary.value} >= {
        "mle/loss", "mle_validation/cider", "mle/captions", "discriminator/accuracy", "policy_gradient/reward",
        "policy_gradient/gradient_norm", "policy_gradient_validation/dangling", "policy_gradient/global_attention/0",
        "policy_gradient/local_attention/0",
    }  # fmt: skip
    events = (e for path in demo[0].glob("tensorboard/*") for e in tf.compat.v1.train.summary_iterator(str(path)))
    drawn = [event.step for event in events for value in event.summary.value if value.tag == "mle/local_attention/1"]
    assert drawn == [point["step"] for point in Run.open(demo[0]).result("mle")["validation"]] and len(drawn) > 1


def test_shuffled_features_at_least_halve_cider(tested):
    run, records, batch, decoder = tested

    def cider(shift):
        outputs = decoder({branch: tf.roll(batch[branch], shift, 0) for branch in ("global", "local")})
        tokens = {
            image.decode(): output["tokens"].tolist()
            for image, output in zip(batch["id"].numpy(), outputs, strict=True)
        }
        return CaptionedSplit(run, records, "test", tokens).scores("standard", False)["cider"]

    print(f"CIDEr {cider(0):.1f}, and {cider(1):.1f} with another image's features")
    assert cider(1) < cider(0) / 2


def test_local_attention_lands_on_the_object_being_named(tested):
    """At the colour and the shape of each "red circle", the most attended box must hold that object's centre."""
    run, _, batch, decoder = tested
    hits, chances = [], []
    for image, boxes, output in zip(batch["id"].numpy(), batch["local/boxes"].numpy(), decoder(batch), strict=True):
        things, words = (
            {thing.colour: thing for thing in scenes.arrange(int(image))},
            run.vocabulary.spell(output["tokens"]),
        )
        for place, word in enumerate(words[:-1]):
            if word in scenes.COLOURS:
                thing = things.get(word)
                centre = (
                    (np.array([thing.left, thing.top]) + thing.size / 2) / scenes.SIZE if thing else np.array([-1, -1])
                )
                for box in boxes[output["local_attention"][place : place + 2].argmax(1)]:
                    hits.append(all(box[:2] <= centre) and all(centre <= box[2:]))
                    chances.append(1 / boxes.any(1).sum())
    print(f"On the named object for {np.mean(hits):.1%} of {len(hits)} words; chance is {np.mean(chances):.1%}")
    assert np.mean(hits) > 0.8 and np.mean(chances) < 0.35


def test_global_attention_lands_on_the_colour_being_named(tested):
    """The most attended cell must touch the object of that colour."""
    run, _, batch, decoder = tested
    cell, hits, chances = scenes.SIZE / 7, [], []
    corners = cell * np.indices((7, 7)).reshape(2, -1).T  # Each cell's top and left.
    for image, grid, output in zip(batch["id"].numpy(), batch["global"].numpy(), decoder(batch), strict=True):
        things = {thing.colour: thing for thing in scenes.arrange(int(image))}
        for word, attention in zip(run.vocabulary.spell(output["tokens"]), output["global_attention"], strict=False):
            if thing := things.get(word):
                start = np.array([thing.top, thing.left])
                touches = ((start - cell < corners) & (corners < start + thing.size)).all(1)
                hits.append(touches[attention.argmax()])
                chances.append(touches[grid.any(1)].mean())
    print(f"On the named colour for {np.mean(hits):.1%} of {len(hits)} words; chance is {np.mean(chances):.1%}")
    assert np.mean(hits) > 0.7 and np.mean(chances) < 0.35


def test_the_saved_model_needs_only_tensorflow(demo, tested, tmp_path):
    _, _, batch, _ = tested
    np.savez(
        tmp_path / "in.npz", **{f"{b}_features": batch[b][:5].numpy().astype(np.float32) for b in ("global", "local")}
    )
    script = """if True:
        import json, sys, numpy as np, tensorflow as tf
        model = tf.saved_model.load(sys.argv[1])
        inputs, decode = dict(np.load("in.npz")), model.signatures["from_features"]
        plain = decode(**inputs)
        padded = decode(**{name: np.pad(x[:1], [(0, 0), (0, 3), (0, 0)]) for name, x in inputs.items()})
        assert sorted(plain) == ["caption", "global_attention", "local_attention", "tokens"]
        assert "hierattn" not in sys.modules
        assert padded["caption"][0] == plain["caption"][0] and padded["global_attention"].shape == (1, 30, 52)
        np.testing.assert_allclose(np.sum(plain["local_attention"], 2), plain["tokens"].numpy() != 0, atol=1e-5)
        assert all(row[np.count_nonzero(row) - 1] == 2 for row in plain["tokens"].numpy())
        no_objects = decode(**inputs | {"local_features": inputs["local_features"][:, :0]})
        assert no_objects["local_attention"].shape == (5, 30, 0)
        print(json.dumps([text.decode() for text in plain["caption"].numpy()]))
    """
    done = subprocess.run(
        [sys.executable, "-c", script, demo[0] / "saved_model"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    stored = json.loads((demo[0] / "phases" / Run.read(demo[0]).default_phase / "test_captions.json").read_text())
    assert json.loads(done.stdout) == [item["caption"] for item in stored[:5]]


def test_a_finished_run_prints_its_results_and_bad_commands_leave_it_alone(demo, tmp_path, capsys):
    folder = shutil.copytree(demo[0], tmp_path / "run")
    before = snapshot(folder)
    assert here("train", "--out", folder, *SAME) == 0 and "policy_gradient" in capsys.readouterr().out
    assert "did you mean model.units" in refusal(capsys, "train", "--out", folder, *SAME, "model.unit=3")
    assert "seed: 0 -> 4" in refusal(capsys, "train", "--out", folder, *SAME, "seed=4")
    assert snapshot(folder) == before
    fresh = ["train", "hier_pg", "--out", tmp_path / "new"]
    assert "does not exist" in refusal(capsys, *fresh, "--data", "flickr8k", "--root", tmp_path / "absent")
    records = shutil.copytree(Run.open(folder).records, tmp_path / "records")
    assert "another encoder" in refusal(capsys, *fresh, "--data", "flickr8k", "--set", f"data.records={records}")
    (records / "train-00003.tfrecord").write_bytes(b"cut short")
    assert "train-00003.tfrecord is damaged" in refusal(capsys, *fresh, "--data", "records", "--root", records)
    assert not (tmp_path / "new").exists()
    (tmp_path / "metrics.json").write_text("mine")
    assert "is not a run" in refusal(capsys, "train", "hier_pg", "--out", tmp_path)


@pytest.mark.slow
def test_importing_the_authors_checkpoint(tmp_path, capsys):
    parity, words = REPOSITORY / "tests/parity", ["<NULL>", "<START>", "<END>", *(f"mot{n}" for n in range(3, 40))]
    (tmp_path / "words.json").write_text(json.dumps({word: index for index, word in enumerate(words)}))
    command = ["import_original", parity / "model", "--out", tmp_path / "run", "--vocabulary"]
    assert "pickle" in refusal(capsys, *command, tmp_path / "words.pkl")
    assert here(*command, tmp_path / "words.json") == 0
    expected, model = np.load(parity / "expected.npz"), tf.saved_model.load(str(tmp_path / "run/saved_model"))
    output = model.signatures["from_features"](
        **{name: expected[name] for name in ("global_features", "local_features")}
    )
    for caption, tokens in zip(output["caption"].numpy(), expected["greedy_tokens"].tolist(), strict=True):
        assert caption.decode().split() == [words[token] for token in tokens[: tokens.index(2)]]
    assert "holds a run already" in refusal(capsys, *command, tmp_path / "words.json")
    assert "imported features" in refusal(capsys, "export", tmp_path / "run")
