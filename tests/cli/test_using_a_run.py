import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from commands import REPOSITORY, brief, here, refusal, weights
from photos import folder_of
from PIL import Image

import hierattn
from hierattn.app.server.page import page, page_entry
from hierattn.data.datasets import scenes
from hierattn.runs.run import Run


@pytest.fixture(scope="module")
def captioner(demo):
    return hierattn.Captioner.load(demo[0])


@pytest.fixture(scope="module")
def stored(demo):
    return {
        item["image_id"]: item["caption"]
        for item in json.loads(
            (demo[0] / "phases" / Run.read(demo[0]).default_phase / "test_captions.json").read_text()
        )
    }


def test_paths_pillow_images_and_arrays_give_the_test_captions(captioner, stored, tmp_path):
    first, second = list(stored)[:2]
    scenes.draw(first).save(tmp_path / "a.png")
    pictures = [tmp_path / "a.png", str(tmp_path / "a.png"), scenes.draw(first), np.asarray(scenes.draw(second))]
    assert captioner.caption(pictures) == [stored[first]] * 3 + [stored[second]]
    assert captioner.caption(pictures[3]) == stored[second]
    assert captioner.caption(Image.new("L", (1, 900)))
    assert captioner.caption(pictures[:1] * 9, sample=True, seed=1) == captioner.caption(
        pictures[:1] * 9, sample=True, seed=1
    )
    assert len(set(captioner.caption(pictures[:1] * 9, sample=True))) > 1
    with pytest.raises(hierattn.UserError, match="absent.jpg"):
        captioner.caption("absent.jpg")
    with pytest.raises(hierattn.UserError, match="top_p must be"):
        captioner.caption(pictures, sample=True, top_p=2)


def test_evaluate_finds_the_attention_on_the_named_shapes(demo, tmp_path, capsys):
    boxes = scenes.ensure(2000) / "instances.json"
    assert here("evaluate", demo[0], "--boxes", boxes, "--json", "--no-meteor", "--out", tmp_path / "c.json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["named_objects"] > 400 and found["named_attended"] > 80 and 25 < found["named_by_chance"] < 60
    assert found["chair_i"] == pytest.approx(100 - found["named_present"])


def test_the_demo_tells_real_photographs_apart(captioner, real_data):
    assert len(set(captioner.caption(sorted((real_data / "coco_tiny/val2017").iterdir())[:20]))) >= 15


def test_the_caption_command_goes_on_past_a_broken_file(demo, stored, tmp_path, capsys):
    number, names = next(iter(stored)), ["a.TIFF", "sub/a.webp"]
    (tmp_path / "in/sub").mkdir(parents=True)
    for name in names:
        scenes.draw(number).save(tmp_path / "in" / name, lossless=True)
    (tmp_path / "in/broken.jpg").write_text("no picture")
    assert (
        here(
            "caption",
            demo[0],
            tmp_path / "in",
            "--json",
            "--attention",
            tmp_path / "maps",
            "--html",
            tmp_path / "page.html",
        )
        == 0
    )
    output, errors = capsys.readouterr()
    expected = {"caption": stored[number], "confidence": pytest.approx(0.65, abs=0.35)}
    assert json.loads(output) == [{"image": str(tmp_path / "in" / name), **expected} for name in names]
    assert "only drawn scenes" in errors and "smolvlm" in errors
    assert "broken.jpg" in errors and "1 of 3" in errors
    assert len(list((tmp_path / "maps").glob("*.png"))) == 4 and (tmp_path / "page.html").exists()
    (tmp_path / "empty").mkdir()
    assert f"no images in {tmp_path}/empty" in refusal(capsys, "caption", demo[0], tmp_path / "empty")


def test_the_page_in_chromium(captioner, tmp_path):
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path:
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    markup = '</script><img src=x onerror="document.title=1"><!--'
    result = captioner.describe(scenes.draw(3))
    result.words[0] = markup
    (tmp_path / "page.html").write_text(
        page([page_entry(f"{markup}.jpg", result, "demo")], skipped=[markup]), encoding="utf-8"
    )
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=browser_path).new_page()
        fetched = []
        tab.on("request", lambda request: fetched.append(request.url))
        tab.goto((tmp_path / "page.html").as_uri())
        words = tab.locator(".word")
        assert words.first.text_content() == markup and tab.locator("figure .name").text_content() == f"{markup}.jpg"
        assert tab.locator("img").count() == 1 and tab.locator("canvas").count() == 0 and tab.title() != "1"

        def assert_shows(step):
            label = float(tab.locator(".box").last.text_content())  # To two decimals, so a tie may go either way.
            assert label == pytest.approx(result.local_attention[step].max(), abs=0.005 + 1e-6)
            opacity = tab.evaluate(
                "Array.from(document.querySelector('canvas').getContext('2d').getImageData(0, 0, 7, 7).data)"
            )[3::4]
            weights = result.global_attention[step]
            np.testing.assert_allclose(opacity, 190 * weights / max(weights.max(), 4 / 49), atol=1)

        assert tab.locator("#skipped li").text_content() == markup
        tab.locator(".words").focus()
        for step in range(6):
            tab.keyboard.press("ArrowRight")
            assert_shows(step)
        words.nth(8).hover()
        assert_shows(8)
        assert [url for url in fetched if not url.startswith("data:")] == [(tmp_path / "page.html").as_uri()]


def test_evaluate(demo, tmp_path, capsys, monkeypatch):
    command = ["evaluate", demo[0], "--no-meteor", "--json", "--out", tmp_path / "results.json"]
    assert here(*command, "--phase", "mle") == 0
    assert (
        json.loads(capsys.readouterr().out).items() >= json.loads((demo[0] / "metrics.json").read_text())["mle"].items()
    )
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert here(*command, "--split", "val", "--beam", 3, "--protocol", "original") == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["bleu_4"] > 70 and "200/200" in printed.err
    results = json.loads((tmp_path / "results.json").read_text())
    assert len(results) == 200 and isinstance(results[0]["image_id"], int)
    assert "another encoder" in refusal(capsys, *command, "--set", "data.scenes=60", "data.global_encoder.grid=5")


def test_the_export_takes_encoded_bytes_without_hierattn(demo, captioner, tmp_path):
    paths = [tmp_path / name for name in ("rgb.jpg", "grey.jpg", "cmyk.jpg", "palette.png", "clear.png", "wide.png")]
    for number, (path, mode) in enumerate(zip(paths, ("RGB", "L", "CMYK", "P", "RGBA", "RGB"), strict=True)):
        picture = scenes.draw(number).convert(mode).resize((128 + 40 * number, 128))
        if mode == "RGBA":
            picture.paste((255, 0, 0, 0), (0, 0, 60, 128))
        exif = Image.Exif()
        exif[0x0112] = number + 1  # Each is stored another way up.
        picture.save(path, exif=exif)
    (tmp_path / "broken.jpg").write_bytes(paths[0].read_bytes()[:300])
    assert here("export", demo[0], "--out", tmp_path / "export") == 0
    script = """if True:
        import json, sys, tensorflow as tf
        model = tf.saved_model.load("export")
        found = model.signatures["serving_default"](tf.constant([open(path, "rb").read() for path in sys.argv[1:]]))
        assert "hierattn" not in sys.modules
        print(json.dumps([[text.decode() for text in found[name].numpy()] for name in ("caption", "error")]))
    """
    command = [sys.executable, "-c", script, "broken.jpg", *paths]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    captions, errors = json.loads(done.stdout)
    assert captions == ["", *captioner.caption(paths)] and [bool(error) for error in errors] == [True] + [False] * 6


def test_the_python_examples_for_captioning_and_deployment(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo[0], "my_run")
    for number, name in enumerate(("dog.jpg", "a.jpg", "b.png")):
        scenes.draw(number).save(name)
    assert here("export", "my_run") == 0
    names = {}
    for name in ("captioning.md", "deployment.md"):
        (code,) = re.findall(
            r"```python\n(.*?)```", (REPOSITORY / "docs/photographs" / name).read_text(encoding="utf-8"), re.S
        )
        exec(code.replace("A dog", "A red"), names)  # The demo knows no dogs.
    assert names["result"].caption.startswith("a red")
    assert capsys.readouterr().out.splitlines()[-1] == names["captioner"].caption("dog.jpg")


def test_a_swapped_vocabulary_is_refused(demo, tmp_path, capsys):
    run = shutil.copytree(demo[0], tmp_path / "run")
    content = json.loads((run / "vocabulary.json").read_text())
    content["words"][3:] = content["words"][:2:-1]
    (run / "vocabulary.json").write_text(json.dumps(content))
    assert "another vocabulary or encoder" in refusal(capsys, "export", run)


def test_fine_tuning_extends_the_vocabulary_and_notices_changed_data(demo, tmp_path, capsys):
    root = folder_of(tmp_path / "mine", 12, lambda n: [f"Voilà {text}" for text in scenes.captions(n)], first=3000)
    command = [
        "train",
        "hier_mle",
        "--data",
        "custom",
        "--root",
        root,
        "--out",
        tmp_path / "run",
        "--start-from",
        demo[0],
    ]
    command += ["--set", *brief(mle=2), "phases.mle.learning_rate=1e-6", "evaluation.test=false"]
    assert here(*command) == 0
    assert Run.open(tmp_path / "run").vocabulary.words == [*Run.open(demo[0]).vocabulary.words, "voilà"]
    old = weights(demo[0])[f"{Run.read(demo[0]).default_phase}/captioner/output/w_out"]
    np.testing.assert_allclose(weights(tmp_path / "run")["mle/captioner/output/w_out"][:, :-1], old, atol=1e-5)
    assert json.loads((tmp_path / "run/metrics.json").read_text()) == {}
    scenes.draw(50).save(root / "images/3001.png")
    assert "have changed since" in refusal(capsys, *command)
