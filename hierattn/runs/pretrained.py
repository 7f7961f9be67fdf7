"""A pretrained captioner in the place of a run. It has no folder and no training."""

import dataclasses
from pathlib import Path
from typing import Any

from hierattn import pretrained
from hierattn.config.schema import Config, Data, Decoding, GlobalEncoder, LocalEncoder, Model, Text
from hierattn.config.validation import Prompt, check_value
from hierattn.encoders.identity import identities
from hierattn.encoders.settings import best_precision
from hierattn.errors import UserError
from hierattn.runs.arrays import Arrays
from hierattn.runs.run import Run, is_run
from hierattn.text.subwords import SubwordVocabulary

#: With no prompt from the user, the caption is the likeliest sentence that a beam finds.
LIKELIEST = Decoding(beam=3, length_penalty=0.6, max_steps=80)
#: The limit on a caption's tokens where the user's own prompt may ask for a long answer.
MAX_STEPS_WITH_PROMPT = 256


class PretrainedRun(Run):
    def weights(self, network: str, phase: str | None = None) -> Arrays:
        if phase:
            raise UserError(f"{self.config.model.kind} is not trained here, so it has no phase {phase}")
        return {}

    @property
    def decoding(self) -> Decoding:
        return self.config.decoding


def open_run(name: str | Path, trust_code: bool = False, prompt: str | None = None) -> Run:
    """A run folder, or else a pretrained model's preset or folder. `prompt` replaces such a model's instruction."""
    prompt = check_value(Prompt | None, prompt, "prompt")
    if not is_run(Path(name).expanduser()) and pretrained.lookup(str(name)):
        return _untrained(str(name), prompt)
    run = Run.open(name, trust_code)
    if prompt is None:
        return run
    if not run.is_adapted:
        raise UserError(
            f"a prompt is for a pretrained captioner and runs made from one; "
            f"{name} has the {run.config.model.kind} captioner"
        )
    model = dataclasses.replace(run.config.model, prompt=prompt)
    return dataclasses.replace(run, config=dataclasses.replace(run.config, model=model), has_other_prompt=True)


def before_training(run: Run) -> Run:
    """The pretrained model that a run adapts, on the run's features and with any prompt of the user's."""
    kind, prompt = run.config.model.kind, run.config.model.prompt
    return _untrained(
        kind, None if prompt == pretrained.find(kind).default_prompt else prompt, run.config.data.precision
    )


def _untrained(name: str, prompt: str | None, precision: Any = None) -> Run:
    base, text = pretrained.find(name), Text("unicode", max_words=200)
    data = Data(
        global_encoder=GlobalEncoder(base.name),
        local_encoder=LocalEncoder("none"),
        precision=precision or best_precision(allows_int8=True),
    )
    config = Config(
        data=data,
        text=text,
        model=Model(base.name, rank=0, prompt=prompt),
        decoding=LIKELIEST if prompt is None else Decoding(max_steps=MAX_STEPS_WITH_PROMPT),
    )
    widths, vocabulary = {"global": base.feature_width()}, SubwordVocabulary(base.tokenizer, text)
    folder = Path("runs") / Path(name).absolute().name
    return PretrainedRun(folder, config, vocabulary, identities(data), widths, has_other_prompt=prompt is not None)
