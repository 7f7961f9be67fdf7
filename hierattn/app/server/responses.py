"""OpenAI's newer interface, /v1/responses. A request is read as the chat completion that means the same."""

import json
import time
import uuid
from typing import Any, Literal

from fastapi import HTTPException
from pydantic import BaseModel, Field

from hierattn.app.captioning.description import Description
from hierattn.app.server import chat
from hierattn.runs.source import CaptionerSource


class InputPart(BaseModel):
    type: Literal["input_text", "input_image", "output_text"]
    text: str = ""
    image_url: str | None = None


class InputMessage(BaseModel):
    role: str
    content: list[InputPart] | str


class TextFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    definition: Any = Field(None, alias="schema")


class TextOptions(BaseModel):
    format: TextFormat = TextFormat(schema=None)


class ResponseRequest(BaseModel):
    model: str = ""
    input: list[InputMessage] | str
    instructions: str | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    text: TextOptions | None = None
    tool_choice: Any = None
    stream: bool | None = None
    background: bool | None = None
    previous_response_id: str | None = None


def _as_chat_message(message: InputMessage) -> dict[str, Any]:
    if isinstance(message.content, str):
        return message.model_dump()
    parts = [
        {"type": "image_url", "image_url": {"url": part.image_url or ""}}
        if part.type == "input_image"
        else {"type": "text", "text": part.text}
        for part in message.content
    ]
    return {"role": message.role, "content": parts}


def read_request(body: bytes, source: CaptionerSource) -> chat.ChatRequest:
    asked = chat.parse(ResponseRequest, body)
    for name in ("stream", "background", "previous_response_id"):
        if getattr(asked, name):
            raise HTTPException(400, f"{name}: this route answers one whole request; /v1/chat/completions can stream")
    inputs = [InputMessage(role="user", content=asked.input)] if isinstance(asked.input, str) else asked.input
    wanted = (asked.text or TextOptions()).format
    same = asked.model_dump(include={"model", "temperature", "top_p", "tool_choice"}) | {
        "messages": [{"role": "system", "content": asked.instructions}, *map(_as_chat_message, inputs)],
        "max_tokens": asked.max_output_tokens,
        "response_format": {"type": wanted.type, "json_schema": {"schema": wanted.definition}},
    }
    return chat.read_request(json.dumps(same).encode(), source, format_field="text.format")


def response(asked: chat.ChatRequest, result: Description) -> dict[str, Any]:
    status = "incomplete" if asked.format.is_cut_off(result) else "completed"
    content = [{"type": "output_text", "text": asked.format.text_of(result), "annotations": []}]
    message = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": content}
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": asked.model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "output": [message | {"status": status}],
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
        "usage": {
            "input_tokens": result.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": result.caption_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": result.prompt_tokens + result.caption_tokens,
        },
    }
