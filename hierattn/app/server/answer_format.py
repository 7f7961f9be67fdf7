"""The form of an answer that a client of OpenAI's interface asks for: where it stops, and the JSON around it."""

import json
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException

from hierattn.app.captioning.description import Description

#: The keywords of a JSON schema that set no condition on a text.
HARMLESS_KEYWORDS = {"type", "title", "description", "default", "examples", "$schema"}


@dataclass(frozen=True)
class AnswerFormat:
    stops: tuple[str, ...] = ()
    is_json: bool = False
    key: str | None = None  # The JSON object's one property. Without it, the JSON is the text alone.

    def text_of(self, found: Description) -> str:
        text = found.caption
        for stop in filter(None, self.stops):
            text = text.partition(stop)[0]
        return json.dumps({self.key: text} if self.key else text, ensure_ascii=False) if self.is_json else text

    def is_cut_off(self, found: Description) -> bool:
        return found.truncated and not any(stop in found.caption for stop in filter(None, self.stops))


def _is_any_text(schema: Any) -> bool:
    if not (isinstance(schema, dict) and schema.keys() <= HARMLESS_KEYWORDS):
        return False
    return schema.get("type") == "string" or (isinstance(schema.get("type"), list) and "string" in schema["type"])


def choose_format(kind: str, schema: Any, stops: tuple[str, ...], field: str) -> AnswerFormat:
    """The model writes one text, so a schema is followed if one text can fill it. `field` names it in the request."""
    if kind == "text":
        return AnswerFormat(stops)
    if kind == "json_object":
        return AnswerFormat(stops, True, "caption")
    if _is_any_text(schema):
        return AnswerFormat(stops, True)
    if isinstance(schema, dict) and isinstance(properties := schema.get("properties"), dict):
        needed = schema.get("required") or [name for name in properties if _is_any_text(properties[name])][:1]
        if isinstance(needed, list) and len(needed) == 1 and _is_any_text(properties.get(str(needed[0]))):
            return AnswerFormat(stops, True, str(needed[0]))
    raise HTTPException(400, f"{field}: this model writes one text, so a schema may require only one plain string")
