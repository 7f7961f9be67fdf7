"""OpenAI's chat completions, so that tools which were made for that service can use a run."""

import base64
import binascii
import json
import re
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import HTTPException
from pydantic import BaseModel, Field, ValidationError

from hierattn.inference.description import Description
from hierattn.runs.run import Run
from hierattn.server.choices import first_fault

#: A model whose name ends in this keeps its own prompt, whatever text the request has.
OWN_PROMPT = ":caption"


class ImageUrl(BaseModel):
    url: str


class Part(BaseModel):
    type: Literal["text", "image_url"]
    text: str = ""
    image_url: ImageUrl | None = None


class Message(BaseModel):
    role: str
    content: list[Part] | str | None = None

    @property
    def parts(self) -> list[Part]:
        return self.content if isinstance(self.content, list) else [Part(type="text", text=self.content or "")]


class Completion(BaseModel):
    """The fields that we read. Clients send many others by habit, which change nothing here."""

    model: str = ""
    messages: list[Message]
    stream: bool | None = None
    n: int | None = None
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = None
    seed: int | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None


@dataclass(frozen=True)
class ChatRequest:
    model: str
    picture: bytes
    choices: dict[str, Any]
    stream: bool


def model_list(run: Run) -> dict[str, Any]:
    names = [run.folder.absolute().name + ending for ending in (("", OWN_PROMPT) if run.is_adapted else ("",))]
    return {"object": "list", "data": [{"id": x, "object": "model", "created": 0, "owned_by": "user"} for x in names]}


def read_request(body: bytes, run: Run) -> ChatRequest:
    try:
        asked = Completion.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(400, first_fault(error)) from None
    if any(message.role == "assistant" for message in asked.messages):
        raise HTTPException(400, "this server holds no conversation; send one image, with no earlier answer")
    parts = [part for message in asked.messages for part in message.parts]
    urls = [part.image_url.url for part in parts if part.image_url]
    if len(urls) != 1:
        raise HTTPException(400, f"the messages must hold exactly one image, and they hold {len(urls)}")
    choices: dict[str, Any] = {"num": asked.n, "max_tokens": asked.max_completion_tokens or asked.max_tokens}
    if run.is_adapted and not asked.model.endswith(OWN_PROMPT):
        choices["prompt"] = " ".join(filter(None, (part.text.strip() for part in parts))) or None
    if asked.temperature:
        seed = uuid.uuid4().int if asked.seed is None else asked.seed
        choices |= {"sample": True, "beam": 1, "temperature": asked.temperature, "top_p": asked.top_p, "seed": seed}
    given = {name: value for name, value in choices.items() if value is not None}
    return ChatRequest(asked.model, _picture(urls[0]), given, bool(asked.stream))


def _picture(url: str) -> bytes:
    header, _, encoded = url.partition(",")
    if not re.fullmatch(r"data:.*;base64", header):
        raise HTTPException(
            400, "send the image as a data URL, data:image/jpeg;base64,...; this server fetches nothing"
        )
    try:
        return base64.b64decode(encoded)
    except (binascii.Error, ValueError):
        raise HTTPException(400, "the image's data URL is not valid base64") from None


def _envelope(model: str, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": kind, "created": int(time.time()), "model": model}


def _ending(found: Description) -> str:
    return "length" if found.truncated else "stop"


def completion(model: str, result: Description) -> dict[str, Any]:
    choices = [
        {"index": number, "message": {"role": "assistant", "content": found.caption}, "finish_reason": _ending(found)}
        for number, found in enumerate((result, *result.alternatives))
    ]
    return _envelope(model, "chat.completion") | {"choices": choices}


def events(model: str, result: Description) -> Iterator[str]:
    """Server-sent events, a word in each. No word of a caption is certain until its search has ended."""
    envelope = _envelope(model, "chat.completion.chunk")
    for number, found in enumerate((result, *result.alternatives)):
        words = [{"content": word} for word in re.findall(r"\s*\S+", found.caption)]
        for delta in ({"role": "assistant", "content": ""}, *words, {}):
            choice = {"index": number, "delta": delta, "finish_reason": None if delta else _ending(found)}
            yield f"data: {json.dumps(envelope | {'choices': [choice]})}\n\n"
    yield "data: [DONE]\n\n"
