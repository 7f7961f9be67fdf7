"""OpenAI's own client against our server, and a request's choices. The server listens on loopback."""

import base64
import io
import json
import socket
import threading
import urllib.request

import openai
import pytest
import uvicorn

import hierattn
from hierattn.datasets import scenes
from hierattn.server.batcher import Batcher
from hierattn.server.http import build_app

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
