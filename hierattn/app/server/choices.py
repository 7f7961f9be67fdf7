"""What a request may choose about its caption."""

from collections.abc import Mapping
from typing import Any, Literal

from fastapi import HTTPException
from pydantic import BaseModel, Field, ValidationError


class Choices(BaseModel):
    """Each has the meaning of the flag of `caption` with that name. One that is absent keeps the server's value."""

    prompt: str | None = Field(None, description="Another instruction, for a pretrained model or a run made from one")
    num: int | None = Field(None, description="Up to this many different captions")
    length: Literal["short", "medium", "long"] | None = Field(None, description="short, medium or long")
    max_words: int | None = Field(None, description="The most words that a caption may have")
    prefix: str | None = Field(None, description="Every caption begins with these words")
    prepend: str | None = Field(None, description="A text to put before every caption, which the model never sees")
    detail: bool | None = Field(None, description="Also read the picture in tiles, for text and small things")
    beam: int | None = Field(None, le=50, description="The width of the beam")


def read_choices(values: Mapping[str, str]) -> dict[str, Any]:
    """From a query's or a form's fields. A form sends an empty field for what was not filled in."""
    try:
        return Choices.model_validate({key: x for key, x in values.items() if x}).model_dump(exclude_none=True)
    except ValidationError as error:
        raise HTTPException(400, first_fault(error)) from None


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'the request'}: {first['msg']}"
