"""Every row and every image is used or counted, and no caption goes to another photograph."""

import csv
import io
import json
import os
import random

import openpyxl
import pytest
from commands import here, refusal
from photos import TOY, data_of

from hierattn.data.datasets.sources import read_source
from hierattn.data.images.finding import search
from hierattn.system.errors import UserError


def read(root, *settings):
    return read_source(data_of(root, *settings))


def photos(source):
    return {photo.id: list(photo.captions) for found in source.splits.values() for photo in found}


def members(source):
    return {split: sorted(photo.id for photo in found) for split, found in source.splits.items()}


def left_out(source):
    return {reason: (x.images, x.captions) for reason, x in source.report.left_out.items()}


def make(root, images, texts):
    """Reading a data set never decodes its images, so each holds only its own name."""
    for name, content in ({name: name for name in images} | texts).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return root


def table(header, rows):
    stream = io.StringIO()
    csv.writer(stream).writerows([header.split(","), *rows])
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "images", "captions", "lost"),
    [
        ("missing-image-absolute", 3, 3, {"missing image file": (0, 3)}),
        ("missing-image-relative", 3, 3, {"missing image file": (0, 3)}),
        ("list-in-csv-cell", 12, 24, {}),
        ("empty-captions", 3, 3, {"empty caption": (0, 1), "no caption": (1, 0)}),
        ("tokens-without-extension", 4, 4, {}),
        ("heic", 6, 6, {}),
        *((name, 4, 4, {}) for name in ("xlsx", "full-filepath", "excel-lock-file", "unrelated-json")),
        *((name, 12, 12, {}) for name in ("sidecar-txt", "token-language-tag", "data-wrapper", "dict-of-objects")),
        ("jsonl-named-json", 12, 12, {}),
    ],
)
def test_what_is_read(faults, name, images, captions, lost):
    source = read(faults / name)
    texts = sum(photos(source).values(), [])
    assert (len(photos(source)), len(texts), left_out(source)) == (images, captions, lost)
    assert not any("cat" in text or "[" in text for text in texts)


@pytest.mark.parametrize(("name", "sizes"), [("hf-valid-folder", [8, 2, 2]), ("prefixed-split-lists", [8, 2, 2])])
def test_given_splits(faults, name, sizes):
    assert [len(found) for found in read(faults / name).splits.values()] == sizes


def test_the_test_folder_is_the_test_split(faults):
    found = members(read(faults / "hf-root-metadata-split-folders"))
    assert found["test"] == sorted(f"test/p{number}.png" for number in range(8, 12))


def test_two_readings_are_refused_with_advice_that_works(faults):
    with pytest.raises(UserError, match="description or comment.*data.caption_column"):
        read(faults / "two-text-columns")
    assert photos(read(faults / "two-text-columns", "data.caption_column=description"))["a.jpg"] == [
        "a dog runs on a beach"
    ]
    with pytest.raises(UserError, match="data.captions=FILE"):
        read(faults / "captions-relative")
    assert "lies on" in photos(read(faults / "captions-relative", "data.captions=captions_en.csv"))["p0.png"][0]
    with pytest.raises(UserError, match="one caption's words"):
        read(faults / "token-list")


def test_vizwiz_flags(faults, capsys):
    root = faults / "vizwiz-flags"
    annotations = json.loads((root / "photos/annotations.json").read_text())["annotations"]
    good = [item["caption"] for item in annotations if not (item["is_precanned"] or item["is_rejected"])]
    source = read(root / "photos")
    assert sorted(sum(photos(source).values(), [])) == sorted(good)
    assert sum(captions for _, captions in left_out(source).values()) == len(annotations) - len(good) > 0
    scored = ["--references", root / "photos/annotations.json", "--candidates", root / "candidates.json"]
    assert here("score", *scored, "--json", "--no-meteor") == 0
    output, errors = capsys.readouterr()
    assert json.loads(output)["bleu_4"] < 1 and "is_precanned" in errors


def test_prepare_prints_its_report_and_strict_refuses_its_warnings(faults, capsys):
    def command(name):
        return ["prepare", "--data", "custom", "--root", faults / name, "--set", *TOY]

    assert here(*command("one-photo-in-three-splits")) == 0
    errors = capsys.readouterr().err
    assert "captions from caption" in errors and "the column split" in errors and "% of the captions' words" in errors
    assert "1 photograph has identical copies" in errors
    assert "identical copies" in refusal(capsys, *command("one-photo-in-three-splits"), "--strict")
    assert "bb.jpg, cc.jpg" in refusal(capsys, *command("split-list-typos"), "--strict")
    assert "cats/1.jpg" in refusal(capsys, *command("missing-image-relative"), "--strict")
    assert here(*command("heic"), "--strict") == 0


ABC = ["a.jpg", "b.jpg", "c.jpg", "d.jpg"]
PARTS = dict(zip(ABC, ["train", "train", "val", "test"], strict=True))


def rows_of(split):
    return [[name, "a dog"] for name in ABC if PARTS[name] == split]


@pytest.mark.parametrize(
    "texts",
    [
        {"c.csv": table("image,caption,Subset", [[n, "a dog", PARTS[n].upper()] for n in ABC])},
        {"c.csv": table("image,caption,Teil", zip(ABC, "wxyz", ["training", "trn", "dev", "testing"], strict=True))},
        {f"{split}.csv": table("image,caption", rows_of(split)) for split in ("train", "val", "test")},
        {f"notes/captions_{s}_en.csv": table("image,text", rows_of(s)) for s in ("train", "val", "test")},
        {"c.json": {split: [{"image": n, "text": t} for n, t in rows_of(split)] for split in ("train", "val", "test")}},
        {"c.json": dict.fromkeys(ABC, "a dog"), "lists/my_test_ids.txt": "D\n", "lists/myVal.txt": "x/c.jpg"},
    ],
    ids=range(6),
)
def test_splits_under_other_names(tmp_path, texts):
    assert members(read(make(tmp_path, ABC, texts))) == {"train": ABC[:2], "val": ["c.jpg"], "test": ["d.jpg"]}


def test_a_workbook_with_a_sheet_for_each_split(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes for whoever reads this"])
    for split in ("train", "val", "test"):
        sheet = book.create_sheet(split.title())
        for row in (["My photographs"], [], [None, "File name", "Caption"], *([None, *row] for row in rows_of(split))):
            sheet.append(row)
    book.save(make(tmp_path, ABC, {}) / "book.xlsx")
    assert members(read(tmp_path)) == {"train": ABC[:2], "val": ["c.jpg"], "test": ["d.jpg"]}


def test_a_column_that_may_be_a_split_is_never_ignored(tmp_path):
    make(tmp_path, ABC, {"c.csv": table("image,caption,is_test", zip(ABC, "wxyz", "0001", strict=True))})
    with pytest.raises(UserError, match="is_test.*data.splits=NAME.*data.splits=seeded"):
        read(tmp_path)
    assert members(read(tmp_path, "data.splits=is_test"))["test"] == ["d.jpg"]
    assert "not read: is_test" in read(tmp_path, "data.splits=seeded").describe()


def test_a_folder_of_trains_is_no_split(tmp_path):
    names = ["train/1.jpg", "train/2.jpg", "bus/1.jpg", "test_tubes/1.jpg"]
    source = read(make(tmp_path, names, {"c.json": dict.fromkeys(names, "a thing")}))
    assert len(photos(source)) == 4 and "split_seed" in source.report.origins["test"]


@pytest.mark.parametrize("cell", ['["a dog", "it\'s wet"]', "['a dog', \"it's wet\"]", "['a dog'\n \"it's wet\"]"])
def test_a_list_in_a_cell(tmp_path, cell):
    rows = [*([name, cell] for name in ABC[:3]), ["d.jpg", "[sic] a dog [1]"]]
    found = photos(read(make(tmp_path, ABC, {"c.csv": table("image,caption", rows)})))
    assert found["a.jpg"] == ["a dog", "it's wet"] and found["d.jpg"] == ["[sic] a dog [1]"]


def test_a_seeded_split_keeps_copies_together(tmp_path):
    names = [f"{number}.jpg" for number in range(40)]
    make(tmp_path, [], {name: str(n // 2) for n, name in enumerate(names)} | {"c.json": dict.fromkeys(names, "a dog")})
    for seed in range(5):
        source = read(tmp_path, f"data.split_seed={seed}")
        pairs = [{int(name[:-4]) // 2 for name in found} for found in members(source).values()]
        assert sum(map(len, pairs)) == 20 and all(pairs) and not source.report.warnings


def test_names_that_are_not_utf8(tmp_path, capsys):
    from hierattn.data.datasets import scenes

    root = tmp_path / os.fsdecode(b"caf\xe9")
    (root / os.fsdecode(b"\xe9t\xe9")).mkdir(parents=True)
    for number in range(4):
        scenes.draw(number).save(root / os.fsdecode(b"\xe9t\xe9") / f"{number}.png")
    (root / "captions.json").write_text(json.dumps({f"{number}.png": "a dog" for number in range(4)}))
    assert here("prepare", "--data", "custom", "--root", root, "--set", *TOY) == 0
    assert "2 train, 1 val, 1 test" in capsys.readouterr().err
    assert "not UTF-8" in refusal(
        capsys, "prepare", "--data", "custom", "--root", root, "--out", root / "r", "--set", *TOY
    )


@pytest.mark.parametrize("seed", range(60))
def test_the_counts_add_up_and_no_caption_changes_its_photograph(tmp_path, seed):
    choose = random.Random(seed)
    folders = choose.choice([["", "cats/", "dogs/"], ["cats/", "dogs/", "old/cats/"], ["train/", "test/", "more/"]])
    names = [f"{folder}{number}.jpg" for folder in folders for number in range(8)]
    present = [name for name in names if choose.random() < 0.8]
    prefix = choose.choice(["", "./", "/home/me/pictures/", "C:\\Pictures\\", f"{tmp_path}/"])
    rows = [
        [prefix + name, f"about {name}" if choose.random() < 0.9 else ""]
        for name in choose.sample(names, 20)
        for _ in range(choose.randint(1, 3))
    ]
    texts = choose.choice([
        {"captions.csv": table("image,caption", rows)},
        {"captions.json": [{"file_name": name, "text": text} for name, text in rows]},
        {"captions.token": "".join(f"{name}#0\t{text}\n" for name, text in rows)},
    ])  # fmt: skip
    source = read(make(tmp_path, present, texts))
    assert all(set(captions) == {f"about {name}"} for name, captions in photos(source).items())
    images, captions = (sum(counts) for counts in zip((0, 0), *left_out(source).values(), strict=True))
    assert len(photos(source)) + images == len(search(tmp_path).images) == len(present)
    assert sum(map(len, photos(source).values())) + captions == len(rows)
    wanted = {text.removeprefix("about ") for _, text in rows} & set(present)
    assert set(photos(source)) == {name for name in wanted if not name.startswith("more/")}


def test_sidecars_without_an_image_and_images_without_one_are_counted(tmp_path):
    texts = {f"{name}.txt": "a dog\na wet dog\n\n" for name in ("a", "b.jpg", "c", "gone", "README")} | {
        "test.txt": "a.jpg"
    }
    source = read(make(tmp_path, ABC, texts))
    assert left_out(source) == {"missing image file": (0, 1), "no caption": (1, 0)}
    assert members(source)["test"] == ["a.jpg"] and photos(source)["b.jpg"] == ["a dog", "a wet dog"]
