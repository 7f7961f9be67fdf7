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

from hierattn.app.review.collection import Collection
from hierattn.app.review.drafting import Drafter
from hierattn.app.review.exporting import XmpExporter, table_text
from hierattn.app.review.guard import Guard
from hierattn.app.review.learning import Learner
from hierattn.app.review.replacing import Replacement, digest_of
from hierattn.app.server.assembly import assemble
from hierattn.data.images.pixels import load_image, thumbnail
from hierattn.data.text.cleaning import printable
from hierattn.system import files
from hierattn.system.console import listing
from hierattn.system.errors import UserError

SMALL, LARGE, PREVIEWED = 256, 1280, 100


class Photograph(BaseModel):
    id: str


class Saving(Photograph):
    seen: str
    text: str


class Suggesting(Photograph):
    prefix: str = ""
    count: int = Field(1, ge=1, le=10)
    only_prefix: bool = False


class Undoing(BaseModel):
    number: int


class Exporting(BaseModel):
    kind: Literal["xmp", "embed"]
    drafts: bool = False


@functools.lru_cache(500)
def _picture(path: Path, size: int, version: tuple[int, ...]) -> bytes:
    """It is encoded anew, so no file's own bytes are ever served."""
    return thumbnail(load_image(path, at_least=size), size)


def _page(collection: Collection) -> HTMLResponse:
    html = assemble(
        "review.html", {"folder": printable(collection.folder.name), "store": printable(collection.store.name)}
    )
    script = re.findall("<script>(.*?)</script>", html, re.DOTALL)[0]
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{allowed}'; style-src 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; frame-ancestors 'none'; base-uri 'none'"
    )
    # The address holds the token, so it is neither stored nor passed on.
    headers = {"Content-Security-Policy": policy, "Referrer-Policy": "same-origin", "Cache-Control": "no-store"}
    return HTMLResponse(html, headers=headers)


def build_app(collection: Collection, drafter: Drafter, learner: Learner, token: str) -> Guard:
    app, exporter, scanning = FastAPI(openapi_url=None), XmpExporter(collection), threading.Lock()

    @app.exception_handler(UserError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": printable(error)}, 400)

    @app.get("/")
    def front() -> HTMLResponse:
        return _page(collection)

    @app.get("/api/status")
    def status(open: str | None = None) -> dict[str, Any]:
        drafter.open_image = open
        names = sorted(printable(path.name) for path in list(collection.left_out))
        outside = f"Left out, since they or their captions lie outside the folder: {listing(names)}." if names else ""
        return {
            "version": collection.version,
            "is_read": collection.is_read.is_set(),
            "counts": collection.counts(),
            "drafting": drafter.status(),
            "notices": [printable(text) for text in (drafter.failure, outside) if text],
            "learning": dataclasses.asdict(learner.progress),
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
        found = collection.listed(show, search, order)
        offset = min(offset, max(len(found) - 1, 0) // count * count)
        return {"total": len(found), "offset": offset, "items": list(map(collection.as_json, found[offset:][:count]))}

    @app.get("/api/image")
    def image(id: str) -> dict[str, Any]:
        return collection.as_json(collection.find(id))

    @app.get("/api/picture")
    def picture(id: str, large: bool = False) -> Response:
        path = collection.find(id).path
        content = _picture(path, LARGE if large else SMALL, files.version_of(path))
        return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=60"})

    @app.post("/api/save")
    def save(asked: Saving) -> dict[str, Any]:
        undo = collection.save(asked.id, asked.seen, asked.text)
        return {"undo": undo, "item": collection.as_json(collection.find(asked.id))}

    @app.post("/api/skip")
    def skip(asked: Photograph) -> dict[str, Any]:
        collection.skip(asked.id)
        return {}

    @app.post("/api/undo")
    def undo(asked: Undoing) -> dict[str, Any]:
        items, refused = collection.undo(asked.number)
        exporter.follow_undo(items)
        return {"first": collection.as_json(items[0]) if items else None, "refused": refused}

    @app.post("/api/suggest")
    async def suggest(asked: Suggesting) -> dict[str, Any]:
        item = await run_in_threadpool(collection.find, asked.id)
        entry = await asyncio.wrap_future(drafter.ask(item, prefix=asked.prefix, num=asked.count))
        if asked.only_prefix:  # The model goes on past the given words, and the page shows only those.
            entry["words"] = entry["words"][: entry["given_words"]]
        return entry

    @app.post("/api/preview")
    def preview(asked: Replacement) -> dict[str, Any]:
        changes = asked.changes(collection)
        examples = [(item.text, text) for item, text in changes[:PREVIEWED]]
        return {"count": len(changes), "examples": examples, "digest": digest_of(changes)}

    @app.post("/api/replace")
    def replace(asked: Replacement) -> dict[str, Any]:
        collection.is_read.wait()
        with collection.lock:
            changes = asked.changes(collection)
            if digest_of(changes) != asked.digest or (undo := collection.rewrite(changes)) is None:
                raise UserError("the captions have changed since the preview; type a letter to see it again")
        return {"undo": undo, "count": sum(item.text == text for item, text in changes)}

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
            collection.rescan()
        return {}

    return Guard(app, token)
