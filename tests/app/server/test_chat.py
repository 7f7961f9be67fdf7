"""OpenAI's own client against our server, and a request's choices. The server listens on loopback."""

import base64
import http.client
import io
import json
import socket
import threading
import time
import urllib.request

import openai
import pytest
import uvicorn
from fastapi import HTTPException
from reviewing import wait_until

import hierattn
from hierattn.app.captioning.sessions import ChatSession
from hierattn.app.server.batcher import Batcher
from hierattn.app.server.http import _refuse_too_many_pixels, build_app
from hierattn.data.datasets import scenes

pytestmark = pytest.mark.slow


@pytest.fixture
def served(tiny_model):
    captioner = hierattn.Captioner.load("smolvlm")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(build_app(Batcher(captioner), "0"), log_level="warning"))
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        yield captioner, f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def test_openais_client_and_the_choices_of_a_request(served):
    (captioner, address), picture = served, scenes.draw(0)
    picture.save(stream := io.BytesIO(), "PNG")
    client = openai.OpenAI(base_url=f"{address}/v1", api_key="unused", max_retries=0)
    assert [model.id for model in client.models.list()] == ["smolvlm", "smolvlm:caption"]
    data_url = f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"

    def ask(model="smolvlm", url=data_url, **options):
        content = [{"type": "text", "text": "What is red?"}, {"type": "image_url", "image_url": {"url": url}}]
        messages = [{"role": "user", "content": content}]
        return client.chat.completions.create(model=model, messages=messages, max_tokens=8, **options)

    expected, own = (captioner.caption(picture, prompt=text, max_tokens=8) for text in ("What is red?", None))
    assert ask().choices[0].message.content == expected != own == ask("smolvlm:caption").choices[0].message.content
    chunks = [chunk.choices[0] for chunk in ask(stream=True)]
    assert "".join(x.delta.content or "" for x in chunks) == expected and chunks[-1].finish_reason == "length"
    first, second = ([x.message.content for x in ask(temperature=1, n=3, seed=5).choices] for _ in range(2))
    assert first == second and len(set(first)) == 3
    for options, cause in [({"url": f"{address}/health"}, "fetches nothing"), ({"n": 99}, "num must be from")]:
        with pytest.raises(openai.BadRequestError, match=cause):
            ask(**options)

    def post(query):
        return json.load(urllib.request.urlopen(f"{address}/caption?{query}", stream.getvalue()))

    result = captioner.describe(picture, prompt="Why?", num=2, length="short", max_words=3)
    found = post("prompt=Why%3F&num=2&length=short&max_words=3")
    assert found.get("captions", [found["caption"]]) == [x.caption for x in (result, *result.alternatives)]
    with pytest.raises(urllib.error.HTTPError, match="400"):
        post("length=huge")


def test_what_openais_clients_ask_for_is_followed_or_named(served, faults):
    (captioner, address), requests = served, faults / "openai-requests"
    client = openai.OpenAI(base_url=f"{address}/v1", api_key="unused", max_retries=0)
    plain, with_schema, of_responses = (
        json.loads((requests / f"{name}.json").read_text()) for name in ("plain", "json-schema", "responses")
    )

    def text(**options):
        return client.chat.completions.create(**plain | options).choices[0].message.content

    expected = captioner.describe(requests / "house.png", prompt="Describe it.")
    answer = client.chat.completions.create(**plain)
    caption, usage = answer.choices[0].message.content, answer.usage
    assert usage.prompt_tokens == expected.prompt_tokens > 16 and 0 < usage.completion_tokens <= 31
    *_, last = client.chat.completions.create(**plain, stream=True, stream_options={"include_usage": True})
    assert last.usage == usage and usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
    assert json.loads(text(**with_schema)) == {"caption": caption}
    assert text(stop=["never", caption[5:9]]) == caption[: caption.index(caption[5:9])]
    assert text(temperature=1, top_p=0) == caption != text(frequency_penalty=-2)
    plain["messages"].insert(0, {"role": "system", "content": "Write a short caption for this image " * 60})
    assert text() != caption and client.models.retrieve("a/b").id == "a/b"
    assert client.responses.create(**of_responses).output_text == expected.caption
    with_schema["response_format"]["json_schema"]["schema"]["required"].append("labels")
    for options in ({"response_format": with_schema["response_format"]}, {"logprobs": True}, {"top_p": 2}):
        with pytest.raises(openai.BadRequestError, match=next(iter(options))):
            text(**options)
    with pytest.raises(openai.NotFoundError, match="/v1/chat/completions"):
        client.completions.create(model="x", prompt="A dog")


def test_a_slow_request_holds_up_no_other_and_stops_when_its_client_has_gone(served, monkeypatch):
    (_, address), steps, step = served, [], ChatSession.step
    scenes.draw(0).save(stream := io.BytesIO(), "PNG")

    def slow_step(session, parents, words):
        if words.shape[1] > 8:
            steps.append(time.sleep(0.3))
        return step(session, parents, words)

    monkeypatch.setattr(ChatSession, "step", slow_step)
    leaving = http.client.HTTPConnection(address.removeprefix("http://"))
    leaving.request("POST", "/caption?num=50&length=long", stream.getvalue())
    wait_until(lambda: steps)
    assert json.load(urllib.request.urlopen(f"{address}/caption?max_words=3", stream.getvalue()))["caption"]
    leaving.close()
    before = len(steps)
    wait_until(lambda: json.load(urllib.request.urlopen(f"{address}/health"))["requests"] == 0)
    assert len(steps) < before + 10  # The caption has at least 50 words.


def test_a_picture_that_takes_more_memory_to_decode_has_a_lower_limit(monkeypatch):
    monkeypatch.setattr("hierattn.app.server.http.MAX_COSTLY_PIXELS", 100)
    scenes.draw(0).save(plain := io.BytesIO(), "PNG")
    _refuse_too_many_pixels(plain.getvalue())
    for mode, kind in (("RGBA", "PNG"), ("F", "TIFF"), ("RGB", "WEBP")):
        scenes.draw(0).convert(mode).save(costly := io.BytesIO(), kind)
        with pytest.raises(HTTPException, match="413.*over the limit of 100"):
            _refuse_too_many_pixels(costly.getvalue())
