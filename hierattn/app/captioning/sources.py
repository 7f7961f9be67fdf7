"""Opens what a command names: a run, or a pretrained model as it comes."""

import dataclasses
from pathlib import Path
from typing import Any

from hierattn.app.pretrained import finding
from hierattn.app.pretrained.subwords import SubwordVocabulary
from hierattn.config.encoders import CaptionersEncoder, EncoderSettings
from hierattn.config.models import AdapterSettings
from hierattn.config.schema import Config, Data, Decoding, Text
from hierattn.config.validation import Prompt, check_value
from hierattn.data.encoders.identity import identities
from hierattn.data.encoders.settings import best_precision
from hierattn.runs.run import Run, is_run
from hierattn.runs.source import CaptionerSource
from hierattn.system.errors import UserError

#: With no prompt from the user, the caption is the likeliest sentence that a beam finds.
LIKELIEST = Decoding(beam=3, length_penalty=0.6, max_steps=80)
#: The limit on a caption's tokens where the user's own prompt may ask for a long answer.
MAX_STEPS_WITH_PROMPT = 256


def open_source(name: str | Path, trust_code: bool = False, prompt: str | None = None) -> CaptionerSource:
    """A run folder, or else a pretrained model's preset or folder. `prompt` replaces such a model's instruction."""
    prompt = check_value(Prompt | None, prompt, "prompt")
    if not is_run(Path(name).expanduser()) and finding.lookup(str(name)):
        return untrained(str(name), prompt)
    run = Run.open(name, trust_code)
    if prompt is None:
        return run
    if not isinstance(run.config.model, AdapterSettings):
        raise UserError(
            f"a prompt is for a pretrained captioner and runs made from one; "
            f"{name} has the {run.config.model.kind} captioner"
        )
    model = dataclasses.replace(run.config.model, prompt=prompt)
    return dataclasses.replace(run, config=dataclasses.replace(run.config, model=model), has_other_prompt=True)


def untrained(name: str, prompt: str | None, precision: Any = None) -> CaptionerSource:
    base, text = finding.find(name), Text("unicode", max_words=200)
    precision = precision or best_precision(allows_int8=True)
    data = Data(global_encoder=CaptionersEncoder(base.name), local_encoder=EncoderSettings(), precision=precision)
    decoding = LIKELIEST if prompt is None else Decoding(max_steps=MAX_STEPS_WITH_PROMPT)
    config = Config(data=data, text=text, model=AdapterSettings(base.name, rank=0, prompt=prompt), decoding=decoding)
    widths, vocabulary = {"global": base.feature_width()}, SubwordVocabulary(base.tokenizer, text)
    folder = Path("runs") / Path(name).absolute().name
    return CaptionerSource(folder, config, vocabulary, identities(data), widths, has_other_prompt=prompt is not None)
