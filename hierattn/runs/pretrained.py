"""`smolvlm` in the place of a run: the pretrained model, with no folder and no training."""

import dataclasses
from pathlib import Path

from hierattn.config.convert import build
from hierattn.config.precision import best_precision
from hierattn.config.schema import Config, Data, Decoding, GlobalEncoder, LocalEncoder, Model, Text
from hierattn.data.subwords import MAX_TOKENS, SubwordVocabulary
from hierattn.errors import UserError
from hierattn.pretrained import smolvlm
from hierattn.runs.arrays import Arrays
from hierattn.runs.run import Run, is_run

NAME = "smolvlm"


class PretrainedRun(Run):
    def weights(self, network: str, phase: str | None = None) -> Arrays:
        if phase:
            raise UserError(f"{NAME} is not trained here, so it has no phase {phase}")
        return {}

    @property
    def decoding(self) -> Decoding:
        return self.config.decoding


def open_run(name: str | Path, trust_code: bool = False, prompt: str | None = None) -> Run:
    """A run folder, or else the pretrained model of that name. `prompt` replaces a SmolVLM's instruction."""
    run = _untrained() if str(name) == NAME and not is_run(Path(name)) else Run.open(name, trust_code)
    if prompt is None:
        return run
    if run.config.model.kind != NAME:
        raise UserError(
            f"a prompt is for {NAME} and runs made from it; {name} has the {run.config.model.kind} captioner"
        )
    model = dataclasses.replace(run.config.model, prompt=build(Model, {"prompt": prompt}).prompt)
    config = dataclasses.replace(run.config, model=model)
    if isinstance(run, PretrainedRun):  # Another instruction may ask for a long answer.
        config = dataclasses.replace(config, decoding=dataclasses.replace(config.decoding, max_steps=256))
    return dataclasses.replace(run, config=config)


def _untrained() -> Run:
    text, precision = Text("unicode", max_words=200), best_precision()
    config = Config(
        data=Data(global_encoder=GlobalEncoder(NAME), local_encoder=LocalEncoder("none"), precision=precision),
        text=text,
        model=Model(NAME, rank=0),
        decoding=Decoding(max_steps=80),
    )
    widths = {"global": smolvlm.config()["text_config"]["hidden_size"]}
    identity = smolvlm.identity() | ({"precision": precision} if precision == "bfloat16" else {})
    return PretrainedRun(Path("runs") / NAME, config, SubwordVocabulary(text, MAX_TOKENS), {"global": identity}, widths)
