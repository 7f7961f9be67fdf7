"""A review of a few drawn scenes, in this process, with a stand-in for the model."""

import contextlib
import http.client
import json
import threading
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import uvicorn

from hierattn.app.review.collection import Collection
from hierattn.app.review.drafting import Drafter
from hierattn.app.review.http import build_app
from hierattn.app.review.learning import Learner
from hierattn.app.review.model_process import ModelChoice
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
def reviewing(folder, store=None):
    """It yields once every photograph is drafted."""
    images = search(folder).images
    with store or usual_store(folder, images) as store, listen("127.0.0.1", 0) as listener:
        (folder / ".hierattn").mkdir(exist_ok=True)
        collection = Collection(folder, images, store)
        drafter = Drafter(collection, ModelChoice("first"), Model)
        learner, port = Learner(collection, drafter), listener.getsockname()[1]
        server = uvicorn.Server(uvicorn.Config(build_app(collection, drafter, learner, TOKEN), log_level="warning"))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()

        def item(name):
            return next(x for x in ask(port, "/api/images")[1]["items"] if x["name"] == name)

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
