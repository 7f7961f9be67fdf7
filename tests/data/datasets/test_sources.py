import json

import pytest
from photos import data_of, folder_of

from hierattn.data.datasets.sources import read_source
from hierattn.system.errors import UserError


def ids(source):
    return {split: sorted(photo.id for photo in photos) for split, photos in source.splits.items()}


def test_the_split_is_seeded_and_ignores_row_order_and_runs_in_the_folder(tmp_path):
    root = folder_of(tmp_path, 20)
    first = ids(read_source(data_of(root)))
    assert min(map(len, first.values())) >= 2 and len(set(sum(first.values(), []))) == 20
    (root / "my_run").mkdir()
    for name in ("run.json", "test_captions.json"):
        (root / "my_run" / name).write_text("{}")
    header, *rows = (root / "captions.csv").read_text().splitlines()
    (root / "captions.csv").write_text("\n".join([header, *reversed(rows)]))
    assert ids(read_source(data_of(root))) == first != ids(read_source(data_of(root, "data.split_seed=1")))


def test_split_lists(tmp_path):
    root = folder_of(tmp_path, 5)
    (root / "val.txt").write_bytes(b"\xef\xbb\xbf0.png\r\n\r\n")
    (root / "test.txt").write_text("images/1.PNG\n2\n")
    assert ids(read_source(data_of(root))) == {
        "train": ["images/3.png", "images/4.png"], "val": ["images/0.png"], "test": ["images/1.png", "images/2.png"],
    }  # fmt: skip
    (root / "train.txt").write_text("0.png\n")
    with pytest.raises(UserError, match="two splits"):
        read_source(data_of(root))


@pytest.mark.parametrize(("restval", "train"), [("false", ["100"]), ("true", ["100", "103"])])
def test_karpathy_split(tmp_path, restval, train):
    root = folder_of(tmp_path, 4)
    images = [
        {"filepath": "images", "filename": f"{n}.png", "cocoid": 100 + n, "split": split, "sentences": [{"raw": "x"}]}
        for n, split in enumerate(["train", "val", "test", "restval"])
    ]
    (root / "dataset_coco.json").write_text(json.dumps({"images": images}))
    assert ids(read_source(data_of(root, f"data.restval={restval}", name="coco"))) == {
        "train": train,
        "val": ["101"],
        "test": ["102"],
    }


def test_hugging_face_folders(tmp_path):
    images = folder_of(tmp_path / "drawn", 3) / "images"
    for number, split in enumerate(["train", "validation", "test"]):
        (tmp_path / "set" / split).mkdir(parents=True)
        (images / f"{number}.png").rename(tmp_path / "set" / split / "0.png")
        (tmp_path / "set" / split / "metadata.jsonl").write_text('{"file_name": "0.png", "text": "x"}')
    assert ids(read_source(data_of(tmp_path / "set"))) == {
        "train": ["train/0.png"],
        "val": ["validation/0.png"],
        "test": ["test/0.png"],
    }


def test_faults_name_the_folder_and_both_sides(tmp_path):
    root = folder_of(tmp_path, 3)
    (root / "more").mkdir()
    (root / "more/0.png").write_bytes(b"")
    with pytest.raises(UserError, match="0.png could be images/0.png or more/0.png"):
        read_source(data_of(root))
    (root / "captions.csv").write_text("image,caption\nother.jpg,a dog\n")
    with pytest.raises(UserError, match=f"{root}.*other.jpg.*images/0.png"):
        read_source(data_of(root))
    for path in root.rglob("*.png"):
        path.unlink()
    with pytest.raises(UserError, match=f"no images in {root}"):
        read_source(data_of(root))


@pytest.mark.parametrize(("name", "sizes"), [("flickr8k", [6000, 1000, 1000]), ("coco_tiny", [50, 25, 25])])
def test_real_layouts(real_data, name, sizes):
    source = read_source(data_of(real_data / name, name=name))
    assert [len(photos) for photos in source.splits.values()] == sizes and not source.report.names("missing image file")
