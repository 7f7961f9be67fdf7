import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hierattn.cli.main import main
from hierattn.data.text.ptb import tokenize
from hierattn.metrics import meteor
from hierattn.metrics.language import language_statistics
from hierattn.metrics.scores import apply_protocol, score

needs_java = pytest.mark.skipif(not meteor.has_java(), reason="Java is not installed")
REFERENCES = {"1": ["A dog runs on the beach.", "The dog is running."], "2": ["Two men sit on a bench."]}
CANDIDATES = {"1": ["a dog runs on sand"], "2": ["two men sit"]}


def command(tmp_path, references, candidates, *flags):
    for name, content in (("r", references), ("c", candidates)):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return [
        "score",
        "--references",
        str(tmp_path / "r.json"),
        "--candidates",
        str(tmp_path / "c.json"),
        "--json",
        *flags,
    ]


def test_published_scores(real_data, capsys):
    folder = real_data / "metrics"
    files = [
        "--references",
        str(folder / "fakecap_refs_tokenized.json"),
        "--candidates",
        str(folder / "fakecap_results_tokenized.json"),
    ]
    assert main(["score", *files, "--tokenized", "--json"]) == 0
    ours, published = json.loads(capsys.readouterr().out), json.loads((folder / "published_scores.json").read_text())
    assert list(ours) == ["bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider", "self_retrieval"]
    for name, value in published.items():
        if name.lower() in ours and (name != "METEOR" or meteor.has_java()):
            assert ours[name.lower()] / 100 == pytest.approx(value, abs=5e-4), name


def test_original_protocol_moves_the_scores_as_the_authors_scorer_does(real_data):
    references, results = (
        json.loads((real_data / "metrics" / f"fakecap_{n}_tokenized.json").read_text()) for n in ("refs", "results")
    )
    scores = score(*apply_protocol(references, {k: v[0] for k, v in results.items()}, "original"), meteor=False)
    assert [scores[key] for key in ("bleu_1", "rouge_l", "bleu_4", "cider")] == pytest.approx(
        [61.8, 45.3, 19.9, 60.7], abs=0.6
    )


def test_original_protocol_rules():
    references = {"a": ["A man's T-shirt & tie.", "word " * 21], "b": ["word " * 21], "c": ["x"]}
    kept, candidates = apply_protocol(
        references, {"a": "a man's tie", "b": "y", "c": "on a"}, "original", unfinished={"c"}
    )
    assert kept == {"a": ["a mans t shirt and tie ."], "c": ["x ."]}
    assert candidates == {"a": "a mans tie .", "c": "on a"}


@needs_java
def test_tokeniser_equals_the_jar_on_real_captions(real_data):
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    captions = [line.split("\t")[1] for line in (real_data / "flickr8k/Flickr8k.token.txt").read_text().splitlines()]
    for path in (real_data / "coco_tiny/annotations").glob("captions_*"):
        captions += [item["caption"] for item in json.loads(path.read_text())["annotations"]]
    captions += [
        c
        for texts in json.loads((real_data / "metrics/fakecap_refs_raw_partial.json").read_text()).values()
        for c in texts
    ]
    theirs = PTBTokenizer().tokenize({i: [{"caption": caption}] for i, caption in enumerate(captions)})
    assert [c for i, c in enumerate(captions) if " ".join(tokenize(c)) != theirs[i][0]] == []


@pytest.mark.parametrize(
    ("caption", "tokens"),
    [
        ("A man's dog can't, cannot.", "a man 's dog ca n't can not"),
        ('A "big" T-shirt (red/white)...', "a big t-shirt -lrb- red/white -rrb-"),
        ("St. Louis, U.S. at 3:30 for $5.00", "st. louis u.s. at 3:30 for $ 5.00"),
        ("it’s a “café” — b&w AT&T", "it 's a café b & w at&t"),
        ("one\ntwo\r\nthree\u2028four", "one two three four"),
    ],
)
def test_tokeniser_on_cases_checked_with_the_jar(caption, tokens):
    assert " ".join(tokenize(caption)) == tokens


@given(st.text())
def test_tokens_are_never_empty_nor_hold_a_separator(text):
    assert all(token and not set(token) & set(" \n\r\t") for token in tokenize(text))


@given(st.lists(st.text("abcdefxyz", min_size=1), max_size=12))
def test_plain_words_are_their_own_tokens(words):
    assert list(tokenize(" ".join(words).upper() + " .")) == words


@needs_java
@pytest.mark.parametrize("flags", [(), ("--tokenized",)])
def test_line_breaks_and_bars_keep_meteor_in_step(tmp_path, capsys, flags):
    def scored(references, candidates):
        assert main(command(tmp_path, references, candidates, *flags)) == 0
        return json.loads(capsys.readouterr().out)

    assert scored(REFERENCES, CANDIDATES | {"1": ["a dog\r\nruns on\nsand"]}) == scored(REFERENCES, CANDIDATES)
    barred = scored(REFERENCES | {"2": ["two men ||| sit"]}, {"1": [""], "2": ["two ||| men sit"]})
    assert 0 < barred["meteor"] < 100


@pytest.mark.parametrize("java", ["absent", "broken"])
def test_other_scores_come_without_a_working_java(tmp_path, java):
    if java == "broken":
        (tmp_path / "java").write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / "java").chmod(0o755)
    script = Path(__file__).parents[2] / "tools/score.py"
    arguments = [sys.executable, script, *command(tmp_path, REFERENCES, CANDIDATES)[1:]]
    done = subprocess.run(
        arguments, env=os.environ | {"PATH": str(tmp_path)}, capture_output=True, text=True, check=True
    )
    assert json.loads(done.stdout)["meteor"] is None and json.loads(done.stdout)["cider"] > 0
    assert "METEOR is skipped" in done.stderr


@needs_java
@pytest.mark.slow
def test_meteor_from_a_read_only_path_with_spaces_in_a_decimal_comma_locale(tmp_path):
    import pycocoevalcap.meteor.meteor

    site = tmp_path / "my packages"
    copy = shutil.copytree(Path(pycocoevalcap.meteor.meteor.__file__).parent, site / "pycocoevalcap/meteor")
    before = sorted(site.rglob("*"))
    copy.chmod(0o555)
    environment = {
        "PYTHONPATH": str(site),
        "PYTHONDONTWRITEBYTECODE": "1",
        "JAVA_TOOL_OPTIONS": "-Duser.language=de -Duser.country=DE",
    }
    arguments = [
        sys.executable,
        Path(__file__).parents[2] / "tools/score.py",
        *command(tmp_path, REFERENCES, CANDIDATES)[1:],
    ]
    done = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True, check=True)
    copy.chmod(0o755)
    expected = meteor.meteor(*apply_protocol(REFERENCES, {k: v[0] for k, v in CANDIDATES.items()}, "standard"))
    assert json.loads(done.stdout)["meteor"] == pytest.approx(100 * expected)
    assert sorted(site.rglob("*")) == before


def test_coco_files_score_like_plain_ones(tmp_path, capsys):
    annotations = {"annotations": [{"image_id": int(k), "caption": c} for k, v in REFERENCES.items() for c in v]}
    main(
        command(
            tmp_path, annotations, [{"image_id": int(k), "caption": v[0]} for k, v in CANDIDATES.items()], "--no-meteor"
        )
    )
    main(command(tmp_path, REFERENCES, CANDIDATES, "--no-meteor"))
    first, second = capsys.readouterr().out.splitlines()
    assert first == second and json.loads(first)["bleu_1"] > 0


@pytest.mark.parametrize(
    ("candidates", "status", "message"),
    [
        ({"1": ["a dog"]}, 0, "CIDEr is 0 for a single image"),
        ({"1": ["a"], "77": ["b"]}, 1, "no references for the image ids 77"),
        ({"1": ["a", "b"]}, 1, "has 2 candidates"),
        ({"1": [None]}, 1, "must be text"),
        ([], 1, "holds no captions"),
    ],
)
def test_messages(tmp_path, capsys, candidates, status, message):
    assert main(command(tmp_path, REFERENCES, candidates, "--no-meteor")) == status
    assert message in capsys.readouterr().err


def test_language_statistics():
    captions = [["a", "dog", "on", "a"], ["a", "dog"]]
    assert language_statistics(captions, 6, {("a", "dog")}) == {
        "vocabulary_coverage": 50, "distinct_1": 50, "distinct_2": 75, "distinct_3": 100, "novel": 50,
        "mean_length": 3, "dangling": 50,
    }  # fmt: skip
