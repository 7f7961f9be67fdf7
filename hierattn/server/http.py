"""The HTTP service. It reads nothing but the bytes of a request."""

import asyncio
import html
import io
import json
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from hierattn.errors import TooLarge, UserError
from hierattn.images.pixels import pixel_count
from hierattn.inference.captioner import ONLY_SCENES, as_json
from hierattn.plots.views import grid_view
from hierattn.server.batcher import Batcher
from hierattn.server.page import page, page_entry

MAX_BYTES, MAX_PIXELS, MAX_REQUESTS, UPLOAD_SECONDS = 25_000_000, 65_000_000, 32, 60
NOTHING_FROM_OUTSIDE = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; connect-src 'self'; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'"
}
BINARY = {"type": "string", "format": "binary"}
BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": BINARY},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"image": BINARY}}},
    },
}
ERRORS: dict[int | str, dict[str, Any]] = {
    400: {"description": "Not one readable image. `detail` has the cause."},
    408: {"description": f"The upload took over {UPLOAD_SECONDS} seconds."},
    413: {"description": f"Over {MAX_BYTES:,} bytes or {MAX_PIXELS:,} pixels."},
    503: {"description": f"{MAX_REQUESTS} requests are in progress already."},
}


class Caption(BaseModel):
    image: str = Field(description="The upload's file name, if it has one")
    caption: str
    confidence: float = Field(description="An estimate of the chance that the caption has no error")
    truncated: bool | None = Field(None, description="Only if the caption reached the limit on length")
    captions: list[str] | None = Field(None, description="Only with --num: all of them, the best first")
    attention: dict[str, Any] | None = Field(None, description="Only with ?attention=true: what the page draws")


async def _upload(request: Request) -> tuple[str, bytes]:
    """The one file of a form, under any field name; or else the body."""
    too_large, received = HTTPException(413, f"the request is over the limit of {MAX_BYTES:,} bytes"), 0
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large

    async def receive() -> Any:
        nonlocal received
        message = await request.receive()
        if (received := received + len(message.get("body", b""))) > MAX_BYTES:
            raise too_large
        return message

    limited = Request(request.scope, receive)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return "", await limited.body()
    async with limited.form(max_files=1, max_fields=16) as form:
        for _, value in form.multi_items():
            if isinstance(value, UploadFile):
                return value.filename or "", await value.read()
    raise HTTPException(400, "the form holds no file; send the image itself, as in curl -F image=@photo.jpg")


def build_app(batcher: Batcher, version: str) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another site.
    app, run = FastAPI(title="hierattn", version=version, docs_url=None, redoc_url=None), batcher.captioner._run
    in_progress = 0

    async def answer(request: Request, attention: bool) -> dict[str, Any]:
        try:
            name, content = await asyncio.wait_for(_upload(request), UPLOAD_SECONDS)
        except (asyncio.TimeoutError, ClientDisconnect):
            raise HTTPException(408, ERRORS[408]["description"]) from None
        except ValueError as error:
            raise HTTPException(400, f"the form cannot be read: {error}") from None
        if not content:
            raise HTTPException(400, "the request is empty; send an image as its body, or as a file in a form")
        if (pixels := await run_in_threadpool(pixel_count, io.BytesIO(content))) > MAX_PIXELS:
            raise HTTPException(413, f"the picture has at least {pixels:,} pixels, over the limit of {MAX_PIXELS:,}")
        try:
            result = await asyncio.wrap_future(batcher.submit(io.BytesIO(content)))
        except UserError as error:
            raise HTTPException(413 if isinstance(error, TooLarge) else 400, str(error)) from None
        if not attention:
            return as_json(name, result)
        entry = await run_in_threadpool(
            page_entry, name, result, grid_view(run.encoders, result.image), run.folder.name
        )
        return as_json(name, result) | {"attention": entry}

    @app.post("/caption", response_model=Caption, response_model_exclude_none=True, responses=ERRORS,
              openapi_extra={"requestBody": BODY})  # fmt: skip
    async def caption(request: Request, attention: bool = False) -> dict[str, Any]:
        """Captions one image, sent as the body or as the one file of a form."""
        nonlocal in_progress
        if in_progress >= MAX_REQUESTS:
            raise HTTPException(503, ERRORS[503]["description"], {"Retry-After": "1"})
        in_progress += 1
        try:
            return await answer(request, attention)
        finally:
            in_progress -= 1

    @app.get("/health")
    async def health() -> dict[str, str | int]:
        """The model is loaded. `requests` counts those in progress."""
        return {"status": "ok", "requests": in_progress}

    @app.get("/", include_in_schema=False)
    async def front() -> HTMLResponse:
        notice = ONLY_SCENES if run.config.data.layout == "scenes" else ""
        return HTMLResponse(page([], live=True, notice=notice), headers=NOTHING_FROM_OUTSIDE)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(_reference(app.openapi()), headers=NOTHING_FROM_OUTSIDE)

    return app


def _reference(spec: dict[str, Any]) -> str:
    def items(described: dict[str, Any]) -> str:
        rows = (f"<li><code>{key}</code> {html.escape(x.get('description', ''))}" for key, x in described.items())
        return f"<ul>{''.join(rows)}</ul>"

    parts = [
        f"<h2>{method.upper()} {path}</h2><p>{html.escape(operation['description'])}</p>{items(operation['responses'])}"
        for path, operations in spec["paths"].items()
        for method, operation in operations.items()
    ]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>hierattn: OpenAPI</title>'
        '<body style="font-family: system-ui, sans-serif; margin: 1.5rem"><h1>hierattn</h1>'
        f"{''.join(parts)}<h2>A caption</h2>{items(spec['components']['schemas']['Caption']['properties'])}"
        f'<h2><a href="openapi.json">openapi.json</a></h2><pre>{html.escape(json.dumps(spec, indent=1))}</pre>'
    )
