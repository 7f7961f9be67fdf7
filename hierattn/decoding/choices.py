"""What a user may choose about decoding, checked. This module needs no TensorFlow."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated

from hierattn.config.schema import Decoding
from hierattn.config.validation import Between, Checked, Count, build
from hierattn.system.errors import UserError


@dataclass(frozen=True)
class Sampling(Checked):
    temperature: Annotated[float, Between(1e-3, 1e3)] = 1.0
    top_k: Count | None = None
    top_p: Annotated[float, Between(1e-6, 1)] | None = None


def choose_decoder(
    settings: Decoding,
    *,
    beam: int | None = None,
    sample: bool = False,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
) -> tuple[Decoding, Sampling | None]:
    """A user's choices, on top of the run's own settings."""
    given = {k: v for k, v in {"temperature": temperature, "top_k": top_k, "top_p": top_p}.items() if v is not None}
    if given and not sample:
        raise UserError(f"{next(iter(given))} is a setting of sampling, which is off")
    if sample and beam not in (None, 1):
        raise UserError("choose either beam search or sampling")
    if beam is not None:
        settings = dataclasses.replace(settings, beam=build(Decoding, {"beam": beam}).beam)
    return settings, build(Sampling, given) if sample else None
