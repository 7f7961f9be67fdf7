"""How a run's captions are worded, from its own defaults and the user's choices."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from hierattn.app.captioning.sentences import words_of
from hierattn.app.captioning.sources import MAX_STEPS_WITH_PROMPT
from hierattn.app.captioning.wording import Wording
from hierattn.app.pretrained import finding
from hierattn.config.schema import Decoding
from hierattn.config.validation import Between, Count, Prompt, check_value
from hierattn.data.text.cleaning import clean_caption
from hierattn.decoding.choices import Sampling, choose_decoder
from hierattn.runs.run import Run
from hierattn.runs.source import CaptionerSource
from hierattn.system.errors import UserError

MAX_CAPTIONS = 50
Length = Literal["short", "medium", "long"]
LENGTHS = {
    "short": Wording(sentences=1, max_words=16),
    "medium": Wording(sentences=3, min_words=18, max_words=50),
    "long": Wording(min_words=50, max_words=150),
}


@dataclass(frozen=True)
class Style:
    settings: Decoding
    wording: Wording
    sample: Sampling | None = None
    prefix: tuple[int, ...] = ()
    prompt: str | None = None  # In the place of the run's own.
    num: int = 1
    #: True if the user has asked for nothing that a caption of a neighbouring photograph would ignore.
    uses_neighbours: bool = False
    #: True if all the beam's captions are wanted, to be ranked again.
    keeps_beam: bool = False

    @property
    def count(self) -> int:
        """The sequences to decode for an image. Some are spare, since different tokens can spell the same caption."""
        count = 1 if self.num == 1 else self.num * (4 if self.sample else 2)
        return max(count, self.settings.beam) if self.keeps_beam else count


def choose_style(
    source: CaptionerSource,
    *,
    prefix: str = "",
    num: int = 1,
    prompt: str | None = None,
    length: Length | None = None,
    max_words: int | None = None,
    max_tokens: int | None = None,
    presence_penalty: float = 0.0,
    frequency_penalty: float = 0.0,
    **decoding: Any,
) -> Style:
    """`decoding` has the keywords of `choose_decoder`."""
    if not 1 <= num <= MAX_CAPTIONS:
        raise UserError(f"num must be from 1 to {MAX_CAPTIONS}, not {num}")
    prompt, length = check_value(Prompt | None, prompt, "prompt"), check_value(Length | None, length, "length")
    max_words = check_value(Annotated[int, Between(1, 1000)] | None, max_words, "max_words")
    settings, wording = source.decoding, Wording()
    if source.family.takes_prompts:
        settings, wording, prompt = _for_pretrained(source, prompt, length)
    elif prompt or length:
        raise UserError(
            f"a {'prompt' if prompt else 'length'} is for a pretrained captioner and runs made from one; "
            f"{source.folder} has the {source.config.model.kind} captioner{'' if prompt else ', which takes max_words'}"
        )
    if max_words:
        wording = dataclasses.replace(wording, max_words=max_words, min_words=min(wording.min_words, max_words // 2))
    elif not (length or source.decoding.tidy):
        wording = dataclasses.replace(wording, tidy=False)
    wording = dataclasses.replace(wording, presence_penalty=presence_penalty, frequency_penalty=frequency_penalty)
    if max_tokens is not None:
        steps = min(settings.max_steps, check_value(Count, max_tokens, "max_tokens"))
        settings = dataclasses.replace(settings, max_steps=steps)
    settings, sample = choose_decoder(settings, **decoding)
    given = clean_caption(prefix, "the prefix")
    beginning = tuple(source.vocabulary.encode_beginning(given)) if given else ()
    if len(beginning) >= settings.max_steps:
        raise UserError(f"the prefix leaves no room: captions end after {settings.max_steps} tokens")
    if wording.max_words and len(words_of(given)) >= wording.max_words:
        raise UserError(f"the prefix leaves no room: captions end after {wording.max_words} words")
    is_plain = not (sample or given or prompt or length or source.has_other_prompt)
    if not (is_plain and source.config.rerank):
        return Style(settings, wording, sample, beginning, prompt, num, uses_neighbours=is_plain)
    settings = dataclasses.replace(settings, beam=decoding.get("beam") or source.config.rerank)
    return Style(settings, wording, num=num, uses_neighbours=settings.beam > 1, keeps_beam=True)


def _for_pretrained(
    source: CaptionerSource, prompt: str | None, length: Length | None
) -> tuple[Decoding, Wording, str | None]:
    base, is_untrained = finding.find(source.config.model.kind), not isinstance(source, Run)
    has_own_prompt = bool(prompt) or source.has_other_prompt
    settings, wording = source.decoding, LENGTHS[length] if length else Wording()
    if not has_own_prompt and length in (None, "short"):
        if is_untrained:
            wording = dataclasses.replace(wording, first_words=base.first_words, sentences=1)
        return settings, wording, None
    # The likeliest of several long answers is merely the shortest, so these are decoded greedily.
    if length or is_untrained:
        settings = Decoding(max_steps=MAX_STEPS_WITH_PROMPT)
    if length and not has_own_prompt:
        prompt = base.length_prompts[length]
        wording = dataclasses.replace(wording, first_words=base.first_words)
    return settings, wording, prompt
