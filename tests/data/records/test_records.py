import dataclasses
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tiny
from commands import REPOSITORY
from photos import data_of, folder_of

import hierattn
from hierattn.config.schema import Text
from hierattn.data.datasets import scenes
from hierattn.data.datasets.report import ReadReport
from hierattn.data.encoders import toy
from hierattn.data.records.batches import CaptionedImages, in_order, report_damaged_shards
from hierattn.data.records.folder import Records
from hierattn.data.records.prepare import plan, prepare, prepare_part
from hierattn.data.text.tokens import END
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.system.errors import UserError


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def own_records(folder, count=10):
    def examples(split):
        for n in range(count):
            captions = [f"{split}{n} w{k}" for k in range(4)]
            yield hierattn.Example(f"{split}{n}", captions, np.full((4, 3), n + 1.0), np.ones((n % 3, 2)))

    hierattn.write_records(folder, {split: examples(split) for split in ("train", "val", "test")}, "mine", shard_size=3)
    return Records(folder)


def test_the_example_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writing, reading = re.findall(r"```python\n(.*?)```", (REPOSITORY / "TFRecords.md").read_text(), re.DOTALL)
    namespace = {}
    exec(writing + reading, namespace)
    batch = next(iter(in_order(Records(Path("my_records")), "train", ["global"], 1)))
    np.testing.assert_array_equal(batch["global"][0], namespace["grid"])
    assert namespace["grid"].shape == (49, 64)


def test_a_varying_number_of_objects_is_padded_with_zeros(tmp_path):
    batch = next(iter(in_order(own_records(tmp_path), "val", ["local"], 3)))
    assert batch["local"].numpy().sum(2).tolist() == [[0, 0], [2, 0], [2, 2]]


@pytest.mark.slow
@pytest.mark.parametrize("per_image", [1, 2, 5])
def test_an_epoch_sees_each_caption_once_and_any_step_can_be_rejoined(tmp_path, per_image):
    records = own_records(tmp_path)
    vocabulary = Vocabulary.build([c for cs in records.captions["train"].values() for c in cs], Text(min_count=1))
    images = CaptionedImages(records, "train", vocabulary)
    epoch = list(images.batches(["global"], 5, per_image, 7).take(int(images.steps_per_epoch(5, per_image))))
    seen = Counter()
    for batch in epoch:
        for features, captions in zip(batch["global"].numpy(), batch["captions"].numpy(), strict=True):
            texts = [text for ids in captions if (text := vocabulary.decode(ids))]
            assert all(text.startswith(f"train{int(features[0, 0]) - 1} ") for text in texts)
            seen.update(texts)
    assert len(seen) == 40 and set(seen.values()) == {1}
    whole = [batch["captions"].numpy().tolist() for batch in images.batches([], 3, per_image, 7).take(12)]
    assert [
        batch["captions"].numpy().tolist() for batch in images.batches([], 3, per_image, 7, start=5).take(7)
    ] == whole[5:]
    assert whole != [batch["captions"].numpy().tolist() for batch in images.batches([], 3, per_image, 8).take(12)]


@pytest.mark.parametrize(
    ("features", "message"), [(np.full((2, 2), 1e6), "exceed float16"), (np.ones(4), "regions, width")]
)
def test_bad_features_are_named(tmp_path, features, message):
    with pytest.raises(UserError, match=f"image x.*{message}"):
        hierattn.write_records(
            tmp_path, dict.fromkeys(["train", "val", "test"], [hierattn.Example("x", ["a"], features)]), "mine"
        )
    assert not contents(tmp_path)


def test_damage_names_the_file(tmp_path):
    records, path = own_records(tmp_path), tmp_path / "val-00001.tfrecord"
    whole = path.read_bytes()
    path.write_bytes(whole[:50] + b"!" + whole[51:])
    with pytest.raises(UserError, match="val-00001.tfrecord is damaged"), report_damaged_shards(records):
        list(in_order(records, "val", ["global"], 2))
    path.write_bytes(whole[:-1])
    with pytest.raises(UserError, match="val-00001.tfrecord is damaged"):
        Records(tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    own_records(tmp_path)
    (tmp_path / "manifest.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="upgrade hierattn"):
        Records(tmp_path)


@pytest.mark.slow
def test_parts_give_the_same_records_and_finished_shards_are_kept(tmp_path):
    data = data_of(folder_of(tmp_path / "photos"))
    whole, parts = (dataclasses.replace(data, records=str(tmp_path / name)) for name in ("whole", "parts"))
    prepare(plan(whole))
    assert prepare_part(plan(parts), False, (1, 2)) is None
    first = {path: path.stat().st_mtime_ns for path in (tmp_path / "parts").glob("*.tfrecord")}
    assert prepare_part(plan(parts), False, (0, 2)).fingerprint == plan(whole).fingerprint
    assert contents(tmp_path / "whole") == contents(tmp_path / "parts")
    assert first and all(path.stat().st_mtime_ns == time for path, time in first.items())
    other = dataclasses.replace(whole, global_encoder=dataclasses.replace(data.global_encoder, grid=5))
    with pytest.raises(UserError, match="another encoder.*grid=7.*grid=5"):
        prepare(plan(other))


def test_broken_and_missing_images_are_named_and_counted(tmp_path, capsys):
    root = folder_of(tmp_path, 14)
    photos = plan(data_of(root, "data.held_out=0.3")).shards[0].photos
    photos[0].path.write_bytes(photos[0].path.read_bytes()[:300])
    photos[1].path.unlink()
    planned = plan(data_of(root, "data.held_out=0.3"))
    assert sum(map(len, prepare(planned).captions.values())) == 12
    said = capsys.readouterr().err
    assert photos[0].path.name in said and photos[1].path.name in said and "1 missing and 1 unreadable" in said
    assert " GB in " in said
    with pytest.raises(UserError, match="missing"):
        prepare(planned, strict=True)
    with pytest.raises(UserError, match="cannot be read"):
        prepare(dataclasses.replace(planned, report=ReadReport()), strict=True)


def test_a_changed_image_remakes_its_shard_and_leaves_the_old_records(tmp_path):
    root = folder_of(tmp_path, 15)
    (root / "val.txt").write_text("0.png\n")  # With given splits, the changed image stays in its own.
    (root / "test.txt").write_text("1.png\n")
    old = prepare(plan(data_of(root)))
    before = contents(old.folder)
    scenes.draw(99).save(root / "images/3.png")
    new = prepare(plan(data_of(root)))
    assert contents(old.folder) == before and new.fingerprint != old.fingerprint
    assert sum(name.endswith("tfrecord") and data != before[name] for name, data in contents(new.folder).items()) == 1
    (root / "captions.csv").write_text((root / "captions.csv").read_text().replace("We see", "I see"))
    assert plan(data_of(root)).fingerprint != new.fingerprint


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "spared"), [("global_encoder.grid=3", toy.ToyObjects), ("local_encoder.objects=2", toy.ToyGrid)]
)
def test_a_changed_encoder_copies_the_other_branch(tmp_path, monkeypatch, change, spared):
    root, made = folder_of(tmp_path / "photos", 10), []
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "empty"))
    made.append(prepare(plan(data_of(root, f"data.{change}"))))
    monkeypatch.setenv("HIERATTN_CACHE", str(tmp_path / "used"))
    prepare(plan(data_of(root)))
    monkeypatch.setattr(spared, "__init__", None)
    made.append(prepare(plan(data_of(root, f"data.{change}"))))
    assert contents(made[0].folder) == contents(made[1].folder)


def test_the_word_prior_is_each_words_share_of_the_captions(tmp_path):
    records = own_records(tmp_path)
    texts = [text for captions in records.captions["train"].values() for text in captions]
    vocabulary = Vocabulary.build(texts, Text(min_count=1))
    model = tiny.captioner(tiny.settings(), len(vocabulary))
    model.model.start_at_frequencies(CaptionedImages(records, "train", vocabulary).word_counts(len(vocabulary)))
    counts = Counter(word for text in texts for word in [*text.split(), vocabulary.words[END]])
    expected = [counts[word] / counts.total() for word in vocabulary.words]
    np.testing.assert_allclose(np.exp(model.b_out.numpy()), expected, atol=0.11 / counts.total())
