"""Caption sets as tools write and publish them give the person's own sentences, or a message that names the cause."""

import io
import json
import shutil
import tarfile

import numpy as np
import pytest
import stores
from photos import data_of
from PIL import ImageColor

from hierattn.app.folders.cells import items_of, text_of
from hierattn.app.folders.reading import read_captions
from hierattn.app.folders.sidecar_text import captions_in
from hierattn.data.datasets import scenes
from hierattn.data.datasets.near_copies import group_near_copies
from hierattn.data.datasets.sources import read_given, read_source
from hierattn.data.images.pixels import load_image
from hierattn.system.errors import UserError

SENTENCES = [f"The {colour} ball lies on the floor." for colour in "red green blue yellow purple orange".split()]


def photos_in(root, *settings):
    source = read_given(data_of(root, *settings))
    return sorted((photo for photos in source.splits.values() for photo in photos), key=lambda photo: photo.id)


def texts_in(root, *settings):
    return [list(photo.captions) for photo in photos_in(root, *settings)]


@pytest.mark.parametrize(
    "name",
    """downloader-output texts-folder parquet webdataset conversations labelling-tool-json photo-export-json
    xmp-descriptions sidecar-generator-settings""".split(),
)
def test_each_image_gets_its_own_sentence(faults, name):
    assert texts_in(faults / name) == [[sentence] for sentence in SENTENCES]
    red, green, blue = (load_image(photo.path).reshape(-1, 3).mean(0) for photo in photos_in(faults / name)[:3])
    assert (red.argmax(), green.argmax(), blue.argmax()) == (0, 1, 2)


def test_what_is_one_caption_and_what_is_two(faults):
    (text,) = texts_in(faults / "sidecar-paragraphs")[0]
    assert text == f"{SENTENCES[0]} Grey tiles surround it. The light is even. Nothing casts a shadow."
    assert texts_in(faults / "sidecar-tag-per-line")[0] == ["red, ball, floor, no_humans"]
    assert texts_in(faults / "object-in-cell") == [[sentence, "A toy on tiles."] for sentence in SENTENCES]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("\n".join(SENTENCES[:5]), 5),
        ("\n\n".join(SENTENCES[:5]), 5),
        ("a dog runs\na brown dog\n", 2),
        ("一只狗在草地上奔跑\n一只棕色的狗在玩耍", 2),
        ("A long description that was\nwrapped by an editor, and\ngoes on. It ends here.", 1),
        ("Key features:\n- A red ball\n- A grey floor", 1),
        ("1girl\nlong hair\nlooking at viewer\nsmile", 1),
        ("A ball,\nbest quality\nSteps: 20, Sampler: Euler", 1),
    ],
)
def test_the_lines_of_a_sidecar(text, count):
    assert len(captions_in(text)) == count


@pytest.mark.parametrize("name", ["jsonl-nan", "excel-errors"])
def test_a_cell_with_no_value_is_counted(faults, name):
    texts = sum(texts_in(faults / name), [])
    assert len(texts) == 5 and not any("#" in text or "x000" in text.lower() for text in texts)
    assert read_given(data_of(faults / name)).report.left_out["empty caption"].captions == 1


@pytest.mark.parametrize(
    ("cell", "texts"),
    [
        ("#REF!", [""]),
        ("#DIV/0!", [""]),
        ("#sunset", ["#sunset"]),
        ("{'caption': 'A dog.', 'score': 1}", ["A dog."]),
        ('[{"text": "A dog."}, {"text": "A pet."}]', ["A dog.", "A pet."]),
        ("{red} ball", ["{red} ball"]),
    ],
)
def test_cells(cell, texts):
    assert [text_of(item) for item in items_of(cell, "")] == texts


def test_two_sources_of_captions_are_both_named(faults, tmp_path):
    with pytest.raises(UserError, match=r"captions\.csv, catalogue\.csv.*data\.captions"):
        photos_in(faults / "drafts-beside-own")
    folder = shutil.copytree(faults / "drafts-beside-own", tmp_path / "unknown column")
    (folder / "catalogue.csv").write_text("image,notes\np0.jpg,My own words\n")
    with pytest.raises(UserError, match=r"captions\.csv, catalogue\.csv"):
        photos_in(folder)
    with pytest.raises(UserError, match=r"p0\.txt and p0\.caption.*data\.captions=sidecars\.caption"):
        photos_in(faults / "caption-and-tags")
    assert texts_in(faults / "caption-and-tags", "data.captions=sidecars.caption") == [[text] for text in SENTENCES]


def test_a_tar_file_chooses_no_path(faults, tmp_path):
    (root := tmp_path / "deep" / "set").mkdir(parents=True)
    picture = (faults / "blank-cell/p0.jpg").read_bytes()
    for split in ("train", "test"):
        with tarfile.open(root / f"{split}-000.tar", "w") as archive:
            for name in ("../../escaped", str(tmp_path / "absolute")):
                for suffix, content in ((".jpg", picture), (".json", json.dumps({"caption": split}).encode())):
                    member = tarfile.TarInfo(name + suffix)
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    splits = read_given(data_of(root)).splits
    assert [[photo.captions for photo in splits[split]] for split in ("train", "test")] == [
        [("train",)] * 2,
        [("test",)] * 2,
    ]
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["test-000.tar", "train-000.tar"]


@pytest.mark.parametrize(
    ("line", "cause"), [("dog\ta.jpg#0", "first column"), ("a.jpg#0\tA dog.\tA note.", "extra column")]
)
def test_a_token_file_with_other_columns_names_the_cause(tmp_path, line, cause):
    (tmp_path / "captions.token").write_text(line)
    with pytest.raises(UserError, match=cause):
        read_captions(tmp_path / "captions.token")


@pytest.mark.parametrize("line", ["A dog.\ta.jpg#0", "a.jpg#0\tA dog.\tchecked", "7\ta.jpg#0\tA dog."])
def test_a_token_file_with_other_columns_is_read_if_it_is_clear(tmp_path, line):
    (tmp_path / "captions.token").write_text(line)
    assert [(entry.name, entry.captions) for entry in read_captions(tmp_path / "captions.token")] == [
        ("a.jpg", ["A dog."])
    ]


def test_resized_copies_stay_together(faults):
    for seed in range(8):
        splits = read_source(data_of(faults / "resized-copies", f"data.split_seed={seed}")).splits
        pictures = [{photo.id[:2] for photo in photos} for photos in splits.values()]
        assert sum(map(len, pictures)) == 10 and all(pictures)


def test_different_pictures_on_one_background_are_not_copies(tmp_path):
    paths = {str(number): tmp_path / f"{number}.png" for number in range(60)}
    for number, path in paths.items():
        scenes.draw(int(number)).save(path)
    assert len(set(group_near_copies(paths).values())) == 60


def test_thumbnails_and_masks_are_counted(faults, tmp_path):
    root = shutil.copytree(faults / "nas-folders", tmp_path / "photos")
    (root / "captions.csv").write_text("image,caption\np0.jpg,One\np1.jpg,Two\n")
    left_out = read_given(data_of(root)).report.left_out
    assert texts_in(root) == [["One"], ["Two"]] and sorted(x.images for x in left_out.values()) == [1, 2]


def pack(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members:
            if isinstance(content, int):
                scenes.draw(content).save(stream := io.BytesIO(), "PNG")
            data = stream.getvalue() if isinstance(content, int) else content.encode()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path.parent


def scene_of(photo):
    return next(number for number in range(9) if np.array_equal(scenes.draw(number), load_image(photo.path)))


@pytest.mark.parametrize(("name", "count", "unused"), [("tar-dotted-names", 12, 0), ("tar-depth-maps", 6, 12)])
def test_each_image_of_a_tar_file_gets_its_own_text(faults, name, count, unused):
    source = read_given(data_of(faults / name))
    with tarfile.open(next((faults / name).iterdir())) as archive:
        members = {member.name: archive.extractfile(member).read() for member in archive}
    expected = [(x, members[name[:-3] + "txt"].decode().strip()) for name, x in members.items() if name[-3:] == "jpg"]
    assert sorted((x.path.read_bytes(), *x.captions) for x in source.splits["train"]) == sorted(expected)
    assert len(expected) == count and sum(len(x.names) for x in source.report.left_out.values()) == unused


@pytest.mark.parametrize(
    "members",
    [
        [("a.rgb.png", 0), ("a.mask.png", 5), ("a.caption.txt", "0"), ("b.rgb.png", 1), ("b.txt", "1")],
        [("a.png", 0), ("a.png.txt", "0"), ("a.2.png", 1), ("a.2.txt", "1"), ("a.3.png", 5), ("a.4.txt", "Lost")],
        [("a.png", 0), ("a.txt", "0"), ("a.png", 1), ("a.txt", "1")],
        [("x/a.png", 0), ("x/a.txt", "0"), ("a.png", 1), ("a.txt", "1"), ("a.depth.png", 5), ("a.depth.txt", "m")],
        [("../x/a.png", 0), ("/x/b.png", 1), ("x/captions.csv", "image,caption\na.png,0\nb.png,1\n")],
    ],
)  # fmt: skip
def test_the_members_of_a_tar_file_are_paired_however_they_are_named(members, tmp_path):
    photos = read_given(data_of(pack(tmp_path / "shard.tar", members))).splits["train"]
    assert sorted((scene_of(photo), *photo.captions) for photo in photos) == [(0, "0"), (1, "1")]


def test_a_sample_with_two_images_is_refused_and_its_json_gives_the_split(tmp_path):
    members = [("a.png", 0), ("a.txt", "Zero"), ("b.png", 1), ("b.txt", "One")]
    members.append(("b.json", '{"split": "test", "caption": "Another", "note": "Some words of prose here"}'))
    splits = read_given(data_of(pack(tmp_path / "train.tar", members))).splits
    assert [[photo.captions for photo in splits[name]] for name in ("train", "test")] == [[("Zero",)], [("One",)]]
    with pytest.raises(UserError, match="both a.png and a.jpg"):
        read_given(data_of(pack(tmp_path / "train.tar", [*members, ("a.jpg", 2)])))


def test_the_drafts_in_a_packed_folder_are_still_drafts(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number in range(3):
        scenes.draw(number).save(folder / f"{number}.png")
    (folder / "0.txt").write_text("Mine")
    stores.caption(folder, "sidecars")
    shutil.make_archive(tmp_path / "packed/photos", "gztar", tmp_path, "photos")
    assert stores.trained_on(tmp_path / "packed") == {"photos/0.png": ["Mine"]}


@pytest.mark.parametrize(("name", "count"), [("takeout-numbered", 8), ("tar-with-csv", 6), ("parquet-base64", 6)])
def test_each_disc_gets_the_caption_that_names_its_colour(faults, name, count):
    photos = read_given(data_of(faults / name)).splits["train"]
    assert len(photos) == len({photo.captions for photo in photos}) == count
    for photo in photos:
        colour = ImageColor.getrgb(photo.captions[0].split()[1])
        assert (np.abs(load_image(photo.path) - np.array(colour)).max(2) < 40).mean() > 0.05
