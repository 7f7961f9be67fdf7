"""A review of a few drawn scenes, in this process, with a stand-in for the model."""

import contextlib
import http.client
import json
import threading
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import uvicorn

from hierattn.app.checking.verdict import Doubt, Verdict
from hierattn.app.review.collection import Collection
from hierattn.app.review.drafting import Drafter
from hierattn.app.review.http import build_app
from hierattn.app.review.learning import Learner
from hierattn.app.review.model_process import ModelChoice
from hierattn.app.review.rounds import Rounds, first_choices
from hierattn.app.review.stores import usual_store
from hierattn.cli.listening import listen
from hierattn.data.datasets import scenes
from hierattn.data.images.finding import search
from hierattn.system.errors import UserError

TOKEN = "secret"


class Model:
    """It names each file, and is less sure of a later one."""

    is_alive = True

    def __init__(self, choice):
        self.choice = choice

    def describe(self, paths, prefix="", num=1):
        return [self._entry(path, prefix, num) for path in paths]

    def _entry(self, path, prefix, num):
        if not path.stem.isdecimal():
            return UserError(f"{path}: not an image")
        caption = f"{prefix or 'A dog'} by {self.choice.name} in {path.stem}"
        words = caption.split()
        return {
            "caption": caption, "confidence": 0.9 - int(path.stem) / 100, "alternatives": ["Another"] * (num > 1),
            "words": words, "given_words": len(prefix.split()), "grid": [[1, 0, 0, 0]] * len(words),
            "view": [0, 0, 1, 1],
        }  # fmt: skip

    def vectors(self, paths):
        """Files whose numbers differ by a multiple of 10 show one scene."""
        return [np.eye(10)[int(path.stem) % 10] for path in paths]

    def check(self, captions):
        """It doubts every cat."""

        def verdict(path, text):
            doubts = [Doubt("cat", text.index("cat"), text.index("cat") + 3, "otter")] if "cat" in text else []
            return Verdict(path, text, 0.05 if doubts else 0.95, doubts, False)

        return [[verdict(path, text) for text in texts] for path, texts in captions.items()]

    def close(self):
        pass


def write_photographs(folder, count=4):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        scenes.draw(number).save(folder / f"{number}.png")
    return folder.resolve()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def ask(port, path, body=None, headers=None, token=TOKEN, **query):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    address, headers = (
        f"{path}?{urlencode(query | {'token': token})}",
        {"Content-Type": "application/json", **(headers or {})},
    )
    connection.request("GET" if body is None else "POST", address, None if body is None else json.dumps(body), headers)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, json.loads(content) if "json" in response.headers["content-type"] else content


@contextlib.contextmanager
def reviewing(folder, store=None, model="first", port=0):
    """It yields once every photograph is drafted."""
    images = search(folder).images
    with store or usual_store(folder, images) as store, listen("127.0.0.1", port) as listener:
        (folder / ".hierattn").mkdir(exist_ok=True)
        collection = Collection(folder, images, store)
        base, choice = first_choices(collection, ModelChoice(model))
        drafter = Drafter(collection, choice, Model)
        learner, port = Learner(Rounds(collection, drafter, base)), listener.getsockname()[1]
        server = uvicorn.Server(uvicorn.Config(build_app(learner, TOKEN), log_level="warning"))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()

        def item(name):
            return next(x for x in ask(port, "/api/images", search=name)[1]["items"] if x["name"] == name)

        def save(name, text, seen=None):
            shown = item(name)
            return ask(port, "/api/save", {"id": shown["id"], "seen": seen or shown["text"], "text": text})[1]

        try:
            wait_until(lambda: not any(map(drafter._needs_draft, collection.everything())))
            collection.sync()
            yield SimpleNamespace(port=port, collection=collection, learner=learner, item=item, save=save)
        finally:
            server.should_exit = True
            drafter.close()
            thread.join()


def pretend_to_learn(monkeypatch, losses=(30.0, 9.0)):
    """One caption is then enough, and training ends at once."""
    run = SimpleNamespace(test_losses=lambda: losses, test_captions=lambda _: [{}] * 4, default_phase="mle")
    monkeypatch.setattr(Learner, "_train", lambda self, choice, folder: (folder / "metrics.json").write_text("{}"))
    monkeypatch.setattr("hierattn.app.review.learning.Run", SimpleNamespace(read=lambda _: run))
    for module in ("learning", "http"):
        monkeypatch.setattr(f"hierattn.app.review.{module}.FEWEST_CAPTIONS", 1)
