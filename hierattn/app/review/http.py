"""The page's requests. They name a photograph by its id, and never by a path."""

import asyncio
import base64
import dataclasses
import functools
import hashlib
import re
import threading
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import BaseModel, Field

from hierattn.app.folders.descriptions.places import DescriptionReader
from hierattn.app.review import listing
from hierattn.app.review.collection import Collection, Gone, Item
from hierattn.app.review.exporting import XmpExporter, table_text
from hierattn.app.review.guard import Guard
from hierattn.app.review.history import Forgotten
from hierattn.app.review.journal import Event
from hierattn.app.review.learning import FEWEST_CAPTIONS, Learner
from hierattn.app.review.replacing import Previews, Replacement
from hierattn.app.review.similar import ALIKE
from hierattn.app.server.assembly import assemble
from hierattn.data.images.pixels import load_image, thumbnail
from hierattn.data.text.cleaning import one_line, printable
from hierattn.system import console, files
from hierattn.system.errors import UserError

SIZES = {"small": 256, "large": 1280, "zoomed": 3200}


class Photograph(BaseModel):
    id: str


class Saving(Photograph):
    seen: str
    text: str
    description: str = Field("", max_length=20_000)  # The photograph's own, if the page showed one.


class Suggesting(Photograph):
    prefix: str = ""
    count: int = Field(1, ge=1, le=10)
    only_prefix: bool = False


class Undoing(BaseModel):
    number: int


class Replacing(BaseModel):
    ticket: str


class Deciding(BaseModel):
    decision: Literal["use", "decline", "delete"]
    name: str


class Exporting(BaseModel):
    kind: Literal["xmp", "embed"]
    drafts: bool = False


@functools.lru_cache(300)
def _picture(path: Path, size: int, version: tuple[int, ...]) -> bytes:
    """It is encoded anew, so no file's own bytes are ever served."""
    return thumbnail(load_image(path, at_least=size), size)


def _page(collection: Collection) -> HTMLResponse:
    names = {"folder": printable(collection.folder.name), "store": printable(collection.store.name)}
    html = assemble("review.html", names | {"folder_id": files.digest(printable(collection.folder))})
    script = re.findall("<script>(.*?)</script>", html, re.DOTALL)[0]
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{allowed}'; style-src 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; frame-ancestors 'none'; base-uri 'none'"
    )
    # The address holds the token, so it is neither stored nor passed on.
    headers = {"Content-Security-Policy": policy, "Referrer-Policy": "same-origin", "Cache-Control": "no-store"}
    return HTMLResponse(html, headers=headers)


def _own_description(collection: Collection, reader: DescriptionReader, item: Item) -> str:
    """A person's description in the photograph or its XMP file, if that is not its caption here."""
    if not all(map(collection.is_inside, reader.files_of(item.path))):
        return ""
    texts = (caption.text for caption in reader.read(item.path).persons_captions())
    return next((text for text in texts if one_line(text) != one_line(item.text)), "")


def build_app(learner: Learner, token: str) -> Guard:
    collection, drafter, rounds = learner.collection, learner.drafter, learner.rounds
    app, exporter, scanning = FastAPI(openapi_url=None), XmpExporter(collection), threading.Lock()
    previews, as_json = Previews(collection), functools.partial(listing.as_json, collection)

    descriptions = functools.cache(lambda: DescriptionReader([collection.folder]))

    @app.exception_handler(UserError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": printable(error)}, 410 if isinstance(error, Gone | Forgotten) else 400)

    @app.get("/")
    def front() -> HTMLResponse:
        return _page(collection)

    @app.get("/api/status")
    def status(open: str | None = None) -> dict[str, Any]:
        drafter.open_image = open
        names = sorted(printable(path.name) for path in list(collection.left_out))
        outside = (
            f"Left out, since they or their captions lie outside the folder: {console.listing(names)}." if names else ""
        )
        notices = (collection.store.problem, drafter.failure, *list(drafter.stopped.values()), outside)
        return {
            "version": collection.version,
            "is_read": collection.is_read.is_set(),
            "counts": collection.counts(),
            "drafting": drafter.status(),
            "notices": [printable(text) for text in notices if text],
            "model": drafter.choice.name,
            "is_copying": drafter.similar.is_drafting,
            "undecided": rounds.undecided,
            "fewest_captions": FEWEST_CAPTIONS,
            "learning": dataclasses.asdict(learner.status()),
            "export": {"text": exporter.text, "problems": list(map(printable, exporter.problems))},
        }

    @app.get("/api/images")
    def images(
        show: str = "all",
        search: str = "",
        order: str = "confidence",
        offset: int = Query(0, ge=0),
        count: int = Query(60, ge=1, le=1000),
    ) -> dict[str, Any]:
        found, hidden = listing.listed(collection, show, search, order)
        offset = min(offset, max(len(found) - 1, 0) // count * count)
        items = list(map(as_json, found[offset : offset + count]))
        return {"total": len(found), "hidden": hidden, "offset": offset, "items": items}

    @app.get("/api/image")
    def image(id: str) -> dict[str, Any]:
        return as_json(collection.find(id))

    @app.get("/api/beside")
    def beside(id: str) -> dict[str, Any]:
        """What the page shows beside a caption, which takes longer to find."""
        item = collection.find(id)
        nearest = [x for x in drafter.similar.nearest(item, 3) if x[0] != item.text]
        similar = [{"text": text, "name": name, "is_alike": cosine >= ALIKE} for text, name, cosine in nearest]
        return {"similar": similar[:2], "description": _own_description(collection, descriptions(), item)}

    @app.get("/api/picture")
    def picture(id: str, size: Literal["small", "large", "zoomed"] = "small") -> Response:
        path = collection.find(id).path
        content = _picture(path, SIZES[size], files.version_of(path))
        return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=60"})

    @app.post("/api/save")
    def save(asked: Saving) -> dict[str, Any]:
        undo, item = collection.save(asked.id, asked.seen, asked.text), collection.find(asked.id)
        if asked.description and undo is not None:  # An export may now write over it.
            collection.note(Event(kind="shown", name=item.name, text=asked.description), item)
        return {"undo": undo, "item": as_json(item)}

    @app.post("/api/skip")
    def skip(asked: Photograph) -> dict[str, Any]:
        return {"undo": collection.skip(asked.id)}

    @app.post("/api/undo")
    def undo(asked: Undoing) -> dict[str, Any]:
        items, refused, redo = collection.history.undo(asked.number)
        exporter.follow_undo(items)
        return {"first": as_json(items[0]) if items else None, "refused": refused, "redo": redo}

    @app.post("/api/suggest")
    async def suggest(asked: Suggesting) -> dict[str, Any]:
        item = await run_in_threadpool(collection.find, asked.id)
        entry = await asyncio.wrap_future(drafter.ask(item, prefix=asked.prefix, num=asked.count))
        if asked.only_prefix:  # The model goes on past the given words, and the page shows only those.
            entry["words"] = entry["words"][: entry["given_words"]]
        return entry

    @app.post("/api/preview")
    def preview(asked: Replacement) -> dict[str, Any]:
        return previews.show(asked)

    @app.post("/api/replace")
    def replace(asked: Replacing) -> dict[str, Any]:
        return previews.carry_out(asked.ticket)

    @app.get("/api/models")
    def models() -> dict[str, Any]:
        found, ids = rounds.as_json(), {item.name: item.id for item in collection.snapshot()}
        for example in (x for own in found["rounds"] if own["report"] for x in own["report"]["examples"]):
            example["id"] = ids.get(example["name"])
        return found

    @app.post("/api/decide")
    def decide(asked: Deciding) -> dict[str, Any]:
        {"use": rounds.use, "decline": rounds.decline, "delete": rounds.delete}[asked.decision](asked.name)
        return {}

    @app.get("/api/table")
    def table(kind: Literal["csv", "jsonl"], drafts: bool = False) -> dict[str, str]:
        return {"text": table_text(collection, kind, drafts)}

    @app.post("/api/export")
    def export(asked: Exporting) -> dict[str, Any]:
        exporter.start(asked.kind, asked.drafts)
        return {}

    @app.post("/api/learn")
    def learn() -> dict[str, Any]:
        learner.start()
        return {}

    @app.post("/api/stop")
    def stop() -> dict[str, Any]:
        learner.stop()
        return {}

    @app.post("/api/rescan")
    def rescan() -> dict[str, Any]:
        with scanning:
            descriptions.cache_clear()
            collection.rescan()
        return {}

    return Guard(app, token)
