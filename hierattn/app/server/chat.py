"""OpenAI's chat completions, so that tools which were made for that service can use a run."""

import base64
import binascii
import json
import re
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from fastapi import HTTPException
from pydantic import BaseModel, Field, ValidationError

from hierattn.app.captioning.description import Description
from hierattn.app.server.answer_format import AnswerFormat, choose_format
from hierattn.app.server.choices import first_fault
from hierattn.runs.source import CaptionerSource

#: A model whose name ends in this keeps its own prompt, whatever text the request has.
OWN_PROMPT = ":caption"
Fields = TypeVar("Fields", bound=BaseModel)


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


class JsonSchema(BaseModel):
    definition: Any = Field(None, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonSchema | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Completion(BaseModel):
    """The fields that bear on the answer. Clients send others by habit, such as `user`, which change nothing."""

    model: str = ""
    messages: list[Message]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: int | None = None
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    stop: list[str] | str | None = None
    response_format: ResponseFormat | None = None
    # We cannot follow these, so a request that depends on one is refused.
    logprobs: Any = None
    logit_bias: Any = None
    audio: Any = None
    tool_choice: Any = None


@dataclass(frozen=True)
class ChatRequest:
    model: str
    picture: bytes
    choices: dict[str, Any]
    format: AnswerFormat
    stream: bool
    streams_usage: bool


def model_entry(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "user"}


def model_list(source: CaptionerSource) -> dict[str, Any]:
    names = [
        source.folder.absolute().name + ending
        for ending in (("", OWN_PROMPT) if source.family.takes_prompts else ("",))
    ]
    return {"object": "list", "data": list(map(model_entry, names))}


def parse(kind: type[Fields], body: bytes) -> Fields:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(400, first_fault(error)) from None


def _refuse_what_cannot_be_followed(asked: Completion) -> None:
    if any(message.role == "assistant" for message in asked.messages):
        raise HTTPException(400, "this server holds no conversation; send one image, with no earlier answer")
    for name in ("logprobs", "logit_bias", "audio"):
        if getattr(asked, name):
            raise HTTPException(400, f"{name}: this server cannot follow it; leave it out")
    if asked.tool_choice not in (None, "auto", "none"):
        raise HTTPException(400, "tool_choice: this model calls no tools; leave it out")


def read_request(body: bytes, source: CaptionerSource, format_field: str = "response_format") -> ChatRequest:
    asked = parse(Completion, body)
    _refuse_what_cannot_be_followed(asked)
    parts = [part for message in asked.messages for part in message.parts]
    urls = [part.image_url.url for part in parts if part.image_url]
    if len(urls) != 1:
        raise HTTPException(400, f"the messages must hold exactly one image, and they hold {len(urls)}")
    choices: dict[str, Any] = {"num": asked.n, "max_tokens": asked.max_completion_tokens or asked.max_tokens}
    choices |= {name: getattr(asked, name) or None for name in ("presence_penalty", "frequency_penalty")}
    if source.family.takes_prompts and not asked.model.endswith(OWN_PROMPT):
        choices["prompt"] = " ".join(filter(None, (part.text.strip() for part in parts))) or None
    if asked.temperature:
        seed = uuid.uuid4().int if asked.seed is None else asked.seed
        # A smaller value than these leaves only the likeliest word, just as they do.
        temperature, top_p = max(asked.temperature, 1e-3), None if asked.top_p is None else max(asked.top_p, 1e-6)
        choices |= {"sample": True, "beam": 1, "temperature": temperature, "top_p": top_p, "seed": seed}
    given = {name: value for name, value in choices.items() if value is not None}
    wanted, stops = (
        asked.response_format or ResponseFormat(),
        [asked.stop] if isinstance(asked.stop, str) else asked.stop,
    )
    schema = wanted.json_schema.definition if wanted.json_schema else None
    answer_format = choose_format(wanted.type, schema, tuple(stops or ()), format_field)
    streams_usage = bool(asked.stream_options and asked.stream_options.include_usage)
    return ChatRequest(asked.model, _picture(urls[0]), given, answer_format, bool(asked.stream), streams_usage)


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


def _ending(asked: ChatRequest, found: Description) -> str:
    return "length" if asked.format.is_cut_off(found) else "stop"


def _usage(result: Description) -> dict[str, int]:
    read, written = result.prompt_tokens, sum(found.caption_tokens for found in (result, *result.alternatives))
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def completion(asked: ChatRequest, result: Description) -> dict[str, Any]:
    choices = []
    for number, found in enumerate((result, *result.alternatives)):
        message = {"role": "assistant", "content": asked.format.text_of(found)}
        choices.append({"index": number, "message": message, "finish_reason": _ending(asked, found)})
    return _envelope(asked.model, "chat.completion") | {"choices": choices, "usage": _usage(result)}


def events(asked: ChatRequest, result: Description) -> Iterator[str]:
    """Server-sent events, a word in each. No word of a caption is certain until its search has ended."""
    envelope = _envelope(asked.model, "chat.completion.chunk")
    for number, found in enumerate((result, *result.alternatives)):
        words = [{"content": word} for word in re.findall(r"\s*\S+|\s+$", asked.format.text_of(found))]
        for delta in ({"role": "assistant", "content": ""}, *words, {}):
            choice = {"index": number, "delta": delta, "finish_reason": None if delta else _ending(asked, found)}
            yield f"data: {json.dumps(envelope | {'choices': [choice]})}\n\n"
    if asked.streams_usage:
        yield f"data: {json.dumps(envelope | {'choices': [], 'usage': _usage(result)})}\n\n"
    yield "data: [DONE]\n\n"
