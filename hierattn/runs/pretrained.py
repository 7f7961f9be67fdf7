"""A pretrained captioner in the place of a run. It has no folder and no training."""

import dataclasses
from pathlib import Path

from hierattn import pretrained
from hierattn.config.schema import Config, Data, Decoding, GlobalEncoder, LocalEncoder, Model, Text
from hierattn.config.validation import Prompt, check_value
from hierattn.encoders.settings import best_precision
from hierattn.errors import UserError
from hierattn.runs.arrays import Arrays
from hierattn.runs.run import Run, is_run
from hierattn.text.subwords import SubwordVocabulary

#: The limit on a caption's tokens. The user's own prompt may ask for a long answer.
MAX_STEPS, MAX_STEPS_WITH_PROMPT = 80, 256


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
    return dataclasses.replace(run, config=dataclasses.replace(run.config, model=model))


def _untrained(name: str, prompt: str | None) -> Run:
    from hierattn.encoders.identity import identities  # This imports TensorFlow.

    base, text = pretrained.find(name), Text("unicode", max_words=200)
    data = Data(global_encoder=GlobalEncoder(base.name), local_encoder=LocalEncoder("none"), precision=best_precision())
    config = Config(
        data=data,
        text=text,
        model=Model(base.name, rank=0, prompt=prompt),
        decoding=Decoding(max_steps=MAX_STEPS if prompt is None else MAX_STEPS_WITH_PROMPT),
    )
    widths, vocabulary = {"global": base.feature_width()}, SubwordVocabulary(base.tokenizer, text)
    return PretrainedRun(Path("runs") / Path(name).absolute().name, config, vocabulary, identities(data), widths)
