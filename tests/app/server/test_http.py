"""`hierattn serve`, on a loopback port that it chooses."""

import csv
import http.client
import io
import json
import re
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from browsing import lose_next_request
from commands import here, refusal, start
from PIL import Image

from hierattn.app.captioning.captioner import Captioner
from hierattn.app.folders.drafts import Mark
from hierattn.app.server.batcher import Batcher
from hierattn.app.server.http import MAX_BYTES, MAX_REQUESTS
from hierattn.data.datasets import scenes


@pytest.fixture(scope="module")
def port(demo):
    process = start("serve", demo[0], "--port", 0)
    try:
        yield next(int(found[1]) for line in process.stderr if (found := re.search(r"http://127.0.0.1:(\d+)", line)))
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 0
    finally:
        process.kill()


def ask(port, path="/caption", body=None, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, json.loads(content) if "json" in response.headers["content-type"] else content.decode()


def form(*parts):
    body = b"".join(b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % part for part in parts)
    return {"body": body + b"--edge--\r\n", "headers": {"Content-Type": "multipart/form-data; boundary=edge"}}


def encoded(picture, kind="PNG", **options):
    picture.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def test_sixteen_clients_each_get_what_caption_gives_their_photograph(port, demo, tmp_path, capsys):
    turned = Image.Exif()
    turned[0x0112] = 6
    contents = {f"{number:02}.png": encoded(scenes.draw(number)) for number in range(14)}
    contents["phone.heic"] = encoded(scenes.draw(20), "HEIF")
    contents["sideways.png"] = encoded(scenes.draw(0).rotate(90), exif=turned)
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    assert here("caption", demo[0], tmp_path, "--json") == 0
    expected = json.loads(capsys.readouterr().out)
    assert expected[-1]["caption"] == expected[0]["caption"] and len({item["caption"] for item in expected}) > 10
    with ThreadPoolExecutor(17) as pool:
        broken = pool.submit(ask, port, body=contents["00.png"][:900])
        uploads = [form((b'name="file"; filename="%s"' % name.encode(), x)) for name, x in contents.items()]
        answers = list(pool.map(lambda upload: ask(port, **upload), uploads))
    for name, item, answer in zip(contents, expected, answers, strict=True):
        assert answer == (200, item | {"image": name, "confidence": pytest.approx(item["confidence"], abs=0.002)})
    assert broken.result()[0] == 400 and "truncated" in broken.result()[1]["detail"]
    assert ask(port, body=contents["00.png"])[1]["caption"] == expected[0]["caption"]


def test_bad_requests_get_their_cause(port, tmp_path):
    scenes.draw(0).save(path := tmp_path / "a.png")
    for request, status, cause in (
        ({"body": b""}, 400, "empty"),
        ({"body": str(path).encode()}, 400, "not an image"),
        (form((b'name="image"', str(path).encode())), 400, "no file"),
        (form(*[(b'name="image"; filename="a"', path.read_bytes())] * 2), 400, "Too many files"),
        (form() | {"body": b"no parts"}, 400, "form|multipart"),
        ({"body": b"", "headers": {"Content-Length": str(MAX_BYTES + 1)}}, 413, "bytes"),
        ({"body": iter([bytes(MAX_BYTES // 4)] * 5)}, 413, "bytes"),
        ({"body": b"P5 9000 9000 255 "}, 413, "pixels"),
        ({"body": b"P5 90000 90000 255 "}, 413, "pixels"),
    ):
        found, answer = ask(port, **request)
        assert found == status and re.search(cause, answer["detail"])
    assert "/caption" in ask(port, "/openapi.json")[1]["paths"] and "POST /caption" in ask(port, "/docs")[1]


def wait_for_requests(port, count):
    deadline = time.monotonic() + 60
    while ask(port, "/health") != (200, {"status": "ok", "requests": count}):
        assert time.monotonic() < deadline


def test_a_full_queue_gives_503_and_recovers(port):
    stalled = [socket.create_connection(("127.0.0.1", port)) for _ in range(MAX_REQUESTS)]
    for client in stalled:
        client.sendall(b"POST /caption HTTP/1.1\r\nHost: here\r\nContent-Length: 9\r\n\r\n")
    wait_for_requests(port, MAX_REQUESTS)
    assert ask(port, body=encoded(scenes.draw(0)))[0] == 503
    for client in stalled:
        client.close()
    wait_for_requests(port, 0)
    assert ask(port, body=encoded(scenes.draw(0)))[0] == 200


def test_a_port_that_is_taken(port, demo, capsys):
    assert "--port" in refusal(capsys, "serve", demo[0], "--port", port)


def test_waiting_pictures_are_one_batch_and_a_crash_fails_only_its_cause(demo):
    captioner, sizes, fatal = Captioner.load(demo[0]), [], io.BytesIO()
    stream = captioner.stream

    def watched(pictures, **decoding):
        sizes.append(len(pictures))
        while len(sizes) == 1 and len(futures) < 6:  # Busy with the first, until the others have come.
            time.sleep(0.01)
        if fatal in pictures:
            raise MemoryError
        return stream(pictures, **decoding)

    captioner.stream, futures, batcher = watched, [], Batcher(captioner)
    for number in range(6):
        futures.append(batcher.submit(fatal if number == 3 else io.BytesIO(encoded(scenes.draw(number)))))
    assert [future.exception(120) is None for future in futures] == [True, True, True, False, True, True]
    assert max(sizes) >= 3


def test_the_page_in_chromium(port, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    markup, picture, fetched = '<img src="x" onerror=alert(1)>.png', encoded(scenes.draw(3)), []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=browser).new_page()
        tab.on("request", lambda request: fetched.append(request.url))
        tab.goto(f"http://127.0.0.1:{port}/")
        assert "smolvlm" in tab.locator("#notice").text_content()
        tab.locator("input").set_input_files({"name": "bad.jpg", "mimeType": "image/jpeg", "buffer": b"text"})
        assert "bad.jpg: not an image" in tab.locator("figure .error").text_content()
        dropped = tab.evaluate_handle(
            "([bytes, name]) => { const d = new DataTransfer(); d.items.add(new File([Uint8Array.from(bytes)], name)); return d; }",  # noqa: E501
            [list(picture), markup],
        )
        tab.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
        assert tab.locator(".name").text_content() == markup and tab.locator("img").count() == 1
        assert " ".join(tab.locator(".word").all_text_contents()[:-1]) == ask(port, body=picture)[1]["caption"]
        tab.locator(".word").nth(2).hover()
        assert tab.locator("canvas").count() == 1 and "confidence" in tab.locator(".confidence").text_content()
        lose_next_request(tab, "caption?")
        tab.locator("input").set_input_files({"name": "=1.png", "mimeType": "image/png", "buffer": picture})
        assert "cannot be reached" in tab.locator("figure .error", has_text="=1.png").text_content()
        tab.get_by_text("Try again").first.click()
        tab.locator(".name", has_text="=1.png").wait_for()
        with tab.expect_download() as saving:
            tab.get_by_text("Download CSV").click()
        rows = list(csv.reader(io.StringIO(saving.value.path().read_text(encoding="utf-8-sig"))))
        assert [row[0] for row in rows] == ["image", "'=1.png", markup] and Mark.parse(rows[1][3]).fits(rows[1][1])
    assert all(url.startswith(("data:", "blob:", f"http://127.0.0.1:{port}/")) for url in fetched)
