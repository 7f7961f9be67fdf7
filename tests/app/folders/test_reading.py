import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hierattn.app.folders.reading import read_captions
from hierattn.config.schema import Text
from hierattn.data.text.cleaning import clean_caption
from hierattn.data.text.vocabulary import Vocabulary, split_words
from hierattn.system.errors import UserError

EXPECTED = {"a.jpg": ['A café, "open".', "Two dogs"], "b c.png": ["A man"]}
CLEAN = 'image,caption\na.jpg,"A café, ""open""."\na.jpg,Two dogs\nb c.png,A man\n'
ROWS = [(name, text) for name, texts in EXPECTED.items() for text in texts]
FORMS = {
    "clean.csv": CLEAN,
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old_mac.csv": CLEAN.replace("\n", "\r"),
    "titled.csv": "My captions, 2024\n\n" + CLEAN.replace("Two dogs\n", "Two dogs\n,\n\n"),
    "headless.csv": CLEAN.split("\n", 1)[1],
    "decomposed.csv": CLEAN.replace("é", "e\u0301"),
    "broken_line.csv": CLEAN.replace("Two dogs", '"Two\ndogs"'),
    "semicolon.csv": 'sep=;\nCaption ; File Name\n"A café, ""open"".";a.jpg\nTwo dogs; a.jpg\nA man;.\\b c.png\n',
    "wide.csv": 'image,caption_1,caption_2,\na.jpg,"A café, ""open"".",Two dogs,\nb c.png,A man,,\n',
    "tabs.tsv": "IMAGE\tTEXT\n" + "".join(f"{n}\t{t}\n" for n, t in ROWS),
    "bars.csv": "image_name| comment_number| comment\n" + "".join(f"{n}| 0| {t}\n" for n, t in ROWS),
    "flickr.token": "".join(f"{n}#{i}\t{t}\n" for i, (n, t) in enumerate(ROWS)),
    "resaved_tokens.csv": CLEAN.split("\n", 1)[1].replace("g,", "g#0,"),
    "coloured.csv": CLEAN.replace("Two dogs", "\x1b[32mTwo dogs\x1b[0m"),
    "metadata.jsonl": "\n".join(json.dumps({"file_name": n, "text": t}) for n, t in ROWS) + "\n\n",
    "plain.json": json.dumps(EXPECTED),
    "karpathy.json": json.dumps({"images": [
        {"filename": n, "split": "train", "sentences": [{"raw": t} for t in ts]} for n, ts in EXPECTED.items()
    ]}),
    "coco.json": json.dumps({
        "images": [{"id": float(len(n)), "file_name": n} for n in EXPECTED],
        "annotations": [{"image_id": len(n), "caption": t} for n, t in ROWS],
    }),
}  # fmt: skip


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return {entry.name: entry.captions for entry in read_captions(path)}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_like_the_clean_file(tmp_path, name):
    assert read(tmp_path / name, FORMS[name]) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "image,caption\na.jpg,a dog, running\n", "line 2: 3 fields"),
        ("c.csv", 'image,caption\na.jpg,"a dog\nb.jpg,a cat\n', "line 2: check the double quotes"),
        ("c.csv", 'image,caption\na.jpg,"a dog\nb.jpg,a cat"\n', "line 2: check the double quotes"),
        ("c.csv", CLEAN.encode("cp1252"), "line 2: not UTF-8"),
        ("c.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("c.csv", "bild,nummer,titel\na.jpg,1,ein Hund\n", "no header"),
        ("c.csv", "image,split\na.jpg,train\nb.jpg,test\n", "no header"),
        ("c.token", "a.jpg#0\tdog\tchecked\n", "line 1: it has an extra column"),
        ("c.csv", "image,caption\n", "holds no captions"),
        ("c.csv", "image,caption,split\na.jpg,x,train\na.jpg,y,test\n", "line 3: a.jpg is in two splits"),
        ("c.csv", "image,caption\na.jpg," + "x" * 10_001, "over the limit"),
        ("c.token", "a.jpg#0\tdog\nnonsense\n", "line 2"),
        ("c.jsonl", '{"file_name": "a.jpg", "text": "x"}\n{"file_name"', "line 2: not valid JSON"),
        ("c.json", '{"a.jpg": ["x"], "a.jpg": ["y"]}', "appears twice"),
        ("c.json", "[" * 100_000, "nests too deeply"),
        ("c.json", '{"images": [], "annotations": [{"image_id": 1, "caption": "x"}]}', "no image has the id 1"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_faults_are_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / name, content)


def test_an_unquoted_tab_file_keeps_its_quotes(tmp_path):
    assert read(tmp_path / "c.tsv", 'a.jpg\t"Stop" sign\nb.jpg\t" open\n') == {
        "a.jpg": ['"Stop" sign'],
        "b.jpg": ['" open'],
    }


def test_real_files(real_data):
    tokens = {entry.name: entry.captions for entry in read_captions(real_data / "flickr8k/Flickr8k.token.txt")}
    assert sum(map(len, tokens.values())) == 40_460
    kaggle = read_captions(real_data / "formats/kaggle_captions.txt")
    assert all(entry.captions == tokens[entry.name][: len(entry.captions)] for entry in kaggle) and len(kaggle) == 40
    assert read_captions(real_data / "formats/flickr30k_results_reassembled.csv")[-1].captions == [
        "A dog runs across the grass ."
    ]
    assert read_captions(real_data / "formats/flickr30k_results_user_slice.csv")[0].name == "10082347.jpg"


@pytest.mark.slow
@given(
    st.lists(st.text(min_size=1).filter(lambda text: clean_caption(text, "")), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_quotes_comes_back(tmp_path_factory, captions, delimiter):
    stream = io.StringIO()
    rows = [["image", "caption"], *(["a.jpg", text.replace("\0", " ")] for text in captions)]
    csv.writer(stream, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
    found = read(tmp_path_factory.getbasetemp() / "property.csv", stream.getvalue())
    assert found == {"a.jpg": [clean_caption(text, "") for text in captions]}


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["images", "annotations", "id", "file_name", "caption", "image_id", "split"]), inner
        )
    ),
)


@given(
    st.binary() | st.text('a.jpg,;|\t"\n#0').map(str.encode) | JSON.map(lambda x: json.dumps(x).encode()),
    st.sampled_from(["csv", "json", "jsonl"]),
)
def test_any_file_gives_captions_or_a_user_error(tmp_path_factory, content, suffix):
    try:
        assert any(read(tmp_path_factory.getbasetemp() / f"any.{suffix}", content).values())
    except UserError as error:
        assert f"any.{suffix}" in str(error)


def test_the_papers_cleaning_and_threshold():
    assert split_words("A T-shirt (red), B&W man's.", "paper") == ["a", "t", "shirt", "red", "b", "and", "w", "man's"]
    captions = ["dog cat"] * 5 + ["dog", "cat " * 21]
    vocabulary = Vocabulary.build(captions, Text())
    assert vocabulary.words == ["<NULL>", "<START>", "<END>", "dog"]
    assert [vocabulary.encode(c) for c in ("cat Dog.", "cat", "dog " * 21, "<END> dog")] == [[3, 2], None, None, [3, 2]]
    assert Vocabulary.build(captions, Text(unknown=True)).encode("cat dog") == [3, 4, 2]


@pytest.mark.parametrize(
    "caption", ["ein hund läuft über die straße", "собака бежит", "一只狗在跑", "犬がtvを見る", "كلب يجري"]
)
def test_other_languages_survive(caption):
    vocabulary = Vocabulary.build([caption], Text(min_count=1))
    assert len(vocabulary.encode(caption)) > 2 and vocabulary.decode(vocabulary.encode(caption)) == caption


def test_an_extended_vocabulary_keeps_its_ids():
    base = Vocabulary.build(["red circle"], Text(min_count=1))
    assert Vocabulary.build(["blue blue circle"], Text(min_count=1), base).words == [*base.words, "blue"]
