"""The HTTP service. It reads nothing but the bytes of a request."""

import asyncio
import contextlib
import html
import io
import json
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from PIL import Image
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException as StarletteException
from starlette.requests import ClientDisconnect

from hierattn.app.captioning.captioner import ONLY_SCENES
from hierattn.app.captioning.description import Description, as_json
from hierattn.app.server import chat, responses
from hierattn.app.server.batcher import Batcher
from hierattn.app.server.choices import Choices, read_choices
from hierattn.app.server.page import page, page_entry
from hierattn.data.images.pixels import pixel_count
from hierattn.runs.source import CaptionerSource
from hierattn.system.errors import Abandoned, TooLarge, UserError

MAX_BYTES, MAX_PIXELS, MAX_REQUESTS, UPLOAD_SECONDS = 25_000_000, 65_000_000, 32, 60
#: Decoding takes three times the memory in the other formats, and with transparency, CMYK or more than 8 bits.
LEAN_FORMATS, MAX_COSTLY_PIXELS = ("JPEG", "MPO", "HEIF", "PNG", "TIFF"), 25_000_000
NOTHING_FROM_OUTSIDE = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; connect-src 'self'; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'"
}
OPENAI_ROUTES = "POST /v1/chat/completions, POST /v1/responses or GET /v1/models"
BINARY = {"type": "string", "format": "binary"}
BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": BINARY},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"image": BINARY}}},
    },
}
CHOICES = [
    {"name": name, "in": "query", "description": schema["description"], "schema": schema}
    for name, schema in Choices.model_json_schema()["properties"].items()
]
Received = TypeVar("Received")
ERRORS: dict[int | str, dict[str, Any]] = {
    400: {"description": "Not one readable image. `detail` has the cause."},
    408: {"description": f"The upload took over {UPLOAD_SECONDS} seconds."},
    413: {"description": f"Over {MAX_BYTES:,} bytes or {MAX_PIXELS:,} pixels; for some kinds, {MAX_COSTLY_PIXELS:,}."},
    503: {"description": f"{MAX_REQUESTS} requests are in progress already."},
}


class Answer(BaseModel):
    image: str = Field(description="The upload's file name, if it has one")
    caption: str
    confidence: float = Field(description="An estimate of the chance that the caption has no error")
    truncated: bool | None = Field(None, description="Only if the caption reached the limit on length")
    captions: list[str] | None = Field(None, description="Only with num: all of them, the best first")
    attention: dict[str, Any] | None = Field(None, description="Only with ?attention=true: what the page draws")


def _limited(request: Request) -> Request:
    """The same request, whose body is refused once it is too large."""
    too_large, received = HTTPException(413, f"the request is over the limit of {MAX_BYTES:,} bytes"), 0
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large

    async def receive() -> Any:
        nonlocal received
        message = await request.receive()
        if (received := received + len(message.get("body", b""))) > MAX_BYTES:
            raise too_large
        return message

    return Request(request.scope, receive)


async def _upload(request: Request) -> tuple[str, bytes, dict[str, str]]:
    """The one file of a form, under any field name, with the form's other fields; or else the body."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return "", await _limited(request).body(), {}
    async with _limited(request).form(max_files=1, max_fields=16) as form:
        fields = {name: value for name, value in form.multi_items() if isinstance(value, str)}
        for _, value in form.multi_items():
            if isinstance(value, UploadFile):
                return value.filename or "", await value.read(), fields
    raise HTTPException(400, "the form holds no file; send the image itself, as in curl -F image=@photo.jpg")


async def _in_time(upload: Awaitable[Received]) -> Received:
    try:
        return await asyncio.wait_for(upload, UPLOAD_SECONDS)
    except (asyncio.TimeoutError, ClientDisconnect):
        raise HTTPException(408, ERRORS[408]["description"]) from None
    except ValueError as error:
        raise HTTPException(400, f"the form cannot be read: {error}") from None


def _refuse_too_many_pixels(content: bytes) -> None:
    pixels, limit = pixel_count(io.BytesIO(content)), MAX_PIXELS
    if MAX_COSTLY_PIXELS < pixels <= MAX_PIXELS:
        with contextlib.suppress(OSError), Image.open(io.BytesIO(content)) as image:
            is_plain = image.mode in ("RGB", "L", "P", "1") and not image.has_transparency_data
            limit = MAX_PIXELS if is_plain and image.format in LEAN_FORMATS else MAX_COSTLY_PIXELS
    if pixels > limit:
        raise HTTPException(
            413, f"the picture has at least {pixels:,} pixels, over the limit of {limit:,} for its kind"
        )


async def _note_departure(request: Request, abandoned: threading.Event) -> None:
    """The request's body has been read, so the next message says that its client has gone."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
    abandoned.set()


def build_app(batcher: Batcher, version: str) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another site.
    app, source = FastAPI(title="hierattn", version=version, docs_url=None, redoc_url=None), batcher.captioner.source
    in_progress = 0

    @contextlib.contextmanager
    def counted() -> Iterator[None]:
        nonlocal in_progress
        if in_progress >= MAX_REQUESTS:
            raise HTTPException(503, ERRORS[503]["description"], {"Retry-After": "1"})
        in_progress += 1
        try:
            yield
        finally:
            in_progress -= 1

    async def describe(request: Request, content: bytes, choices: dict[str, Any]) -> Description:
        if not content:
            raise HTTPException(400, "the request is empty; send an image as its body, or as a file in a form")
        await run_in_threadpool(_refuse_too_many_pixels, content)
        abandoned = threading.Event()
        watching = asyncio.ensure_future(_note_departure(request, abandoned))
        try:
            return await asyncio.wrap_future(batcher.submit(io.BytesIO(content), abandoned, **choices))
        except Abandoned:
            raise HTTPException(408, "the client has gone") from None
        except UserError as error:
            raise HTTPException(413 if isinstance(error, TooLarge) else 400, str(error)) from None
        finally:
            watching.cancel()
            abandoned.set()  # The server itself may be stopping.

    @app.post("/caption", response_model=Answer, response_model_exclude_none=True, responses=ERRORS,
              openapi_extra={"requestBody": BODY, "parameters": CHOICES})  # fmt: skip
    async def caption(request: Request, attention: bool = False) -> dict[str, Any]:
        """Captions one image, sent as the body or as the one file of a form. The query or the form may hold choices."""
        with counted():
            name, content, fields = await _in_time(_upload(request))
            result = await describe(request, content, read_choices({**request.query_params, **fields}))
            if not attention:
                return as_json(name, result)
            entry = await run_in_threadpool(page_entry, name, result, source.folder.name)
            return as_json(name, result) | {"attention": entry}

    @app.exception_handler(StarletteException)
    async def refuse(request: Request, error: StarletteException) -> Response:
        """OpenAI's clients expect a refusal in a form of their own."""
        if not request.url.path.startswith("/v1/"):
            return await http_exception_handler(request, error)
        message = f"there is no such route; use {OPENAI_ROUTES}" if error.status_code in (404, 405) else error.detail
        fault = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
        return JSONResponse({"error": fault}, error.status_code, error.headers)

    async def answer(
        request: Request, read: Callable[[bytes, CaptionerSource], chat.ChatRequest]
    ) -> tuple[chat.ChatRequest, Description]:
        with counted():
            asked = await run_in_threadpool(read, await _in_time(_limited(request).body()), source)
            return asked, await describe(request, asked.picture, asked.choices)

    @app.post("/v1/chat/completions")
    async def chat_completions(request: Request) -> Response:
        """OpenAI's chat completions, for one image as a data URL."""
        asked, result = await answer(request, chat.read_request)
        if asked.stream:
            return StreamingResponse(chat.events(asked, result), media_type="text/event-stream")
        return JSONResponse(chat.completion(asked, result))

    @app.post("/v1/responses")
    async def create_response(request: Request) -> dict[str, Any]:
        """OpenAI's responses, for one image as a data URL."""
        return responses.response(*await answer(request, responses.read_request))

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        """The names of the model, in OpenAI's form."""
        return chat.model_list(source)

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> dict[str, Any]:
        """The model answers to any name."""
        return chat.model_entry(name)

    @app.get("/health")
    async def health() -> dict[str, str | int]:
        """The model is loaded. `requests` counts those in progress."""
        return {"status": "ok", "requests": in_progress}

    @app.get("/", include_in_schema=False)
    async def front() -> HTMLResponse:
        notice = ONLY_SCENES if source.config.data.layout == "scenes" else ""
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
        f"{''.join(parts)}<h2>Choices</h2>{items({choice['name']: choice for choice in CHOICES})}"
        f"<h2>A caption</h2>{items(spec['components']['schemas']['Answer']['properties'])}"
        f'<h2><a href="openapi.json">openapi.json</a></h2><pre>{html.escape(json.dumps(spec, indent=1))}</pre>'
    )
