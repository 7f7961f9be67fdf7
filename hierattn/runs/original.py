"""Checkpoints of Yan et al.'s released TensorFlow 1 code, as our weights."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from hierattn import files
from hierattn.config.schema import Config, Data, GlobalEncoder, LocalEncoder, Model, Phase, Text
from hierattn.data.vocabulary import RESERVED, Vocabulary
from hierattn.errors import UserError
from hierattn.models.build import Dimensions, build_captioner
from hierattn.runs.restoring import restore
from hierattn.runs.run import Run, has_begun, is_run
from hierattn.serving.export import export_captioner
from hierattn.tokens import UNKNOWN

TEXT = Text(cleaning="original", min_count=4)


def read_checkpoint(prefix: str) -> dict[str, np.ndarray]:
    """Accepts the prefix, any one of its files, or a folder with a single checkpoint or a `checkpoint` file."""
    path = Path(prefix)
    if path.is_dir():
        indexes = list(path.glob("*.index"))
        prefix = str(indexes[0].with_suffix("")) if len(indexes) == 1 else tf.train.latest_checkpoint(prefix) or prefix
    elif path.suffix in (".index", ".meta") or path.suffix.startswith(".data-"):
        prefix = str(path.with_suffix(""))
    try:
        reader = tf.train.load_checkpoint(prefix)
        return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map() if "/Adam" not in name}
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError):
        raise UserError(
            f"{prefix} is not a whole TensorFlow checkpoint (it needs {prefix}.index and .data-*)"
        ) from None


def convert(variables: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    def theirs(name: str) -> np.ndarray:
        if f"generator/{name}" not in variables:
            raise UserError(f"this is not a checkpoint of the authors' code: it lacks generator/{name}")
        return variables[f"generator/{name}"]

    ours = {"embedding": theirs("word_embedding/w_e")}
    ours |= {f"output/{name}": theirs(f"logits/{name}") for name in ("w_dh", "b_dh", "w_ctx2out", "w_out", "b_out")}
    for branch, suffix in (("global", ""), ("local", "_detect")):
        for part, scope, names in (
            ("initial", "initial_lstm", ("w_h", "b_h", "w_c", "b_c")),
            ("attention", "project", ("w_f",)),
            ("attention", "attention", ("w_a", "b_a", "w_att")),
            ("gate", "selector", ("w_s", "b_s")),
        ):
            ours |= {f"{branch}/{part}/{name}": theirs(f"{scope}{suffix}/{name}") for name in names}
        ours[f"{branch}/lstm/b"] = theirs(f"lstm{suffix}/basic_lstm_cell/bias")
        heights = {"w_word": ours["embedding"].shape[1], "w_context": len(ours[f"{branch}/attention/w_f"])}
        if branch == "local":
            heights["w_global"] = len(ours["global/attention/w_a"])
        blocks = np.split(theirs(f"lstm{suffix}/basic_lstm_cell/kernel"), np.cumsum(list(heights.values())))
        ours |= {f"{branch}/lstm/{name}": block for name, block in zip([*heights, "w_hidden"], blocks, strict=True)}
    return ours


def sizes_of(weights: Mapping[str, np.ndarray]) -> tuple[Model, Dimensions]:
    (units, global_width), (local_units, local_width) = (
        weights[f"{b}/attention/w_a"].shape for b in ("global", "local")
    )
    words, embedding = weights["embedding"].shape
    model = Model(embedding=embedding, units=units, local_units=local_units)
    return model, Dimensions(words, {"global": global_width, "local": local_width})


def read_vocabulary(path: Path | None, size: int) -> Vocabulary:
    """JSON with `{word: id}`, `{id: word}` or a list of words. Without a file, word 7 is spelled "w7"."""
    if path is None:
        return Vocabulary(RESERVED[:UNKNOWN] + [f"w{index}" for index in range(UNKNOWN, size)], TEXT)
    if path.suffix in (".pkl", ".pickle"):
        raise UserError(f"{path} is a pickle, which could run code; convert it to JSON (docs/models.md shows how)")
    content = files.read_json(path)
    if isinstance(content, dict) and isinstance(content.get("words"), list):
        content = content["words"]
    if isinstance(content, list):
        by_id = {str(index): word for index, word in enumerate(content)}
    elif isinstance(content, dict):
        numbered = all(isinstance(value, int) for value in content.values())
        by_id = {str(index): word for word, index in content.items()} if numbered else content
    else:
        raise UserError(f"{path}: expected {{word: id}}, {{id: word}} or a list of words")
    words = [by_id.get(str(index)) for index in range(size)]
    if len(content) != size or not all(isinstance(word, str) for word in words):
        raise UserError(
            f"{path} has {len(content)} words, and the checkpoint needs one for each id from 0 to {size - 1}"
        )
    if [str(word).strip("<>").upper() for word in words[:UNKNOWN]] != ["NULL", "START", "END"]:
        raise UserError(f"{path}: ids 0, 1 and 2 must be <NULL>, <START> and <END>, not {words[:UNKNOWN]}")
    return Vocabulary(RESERVED[:UNKNOWN] + [str(word) for word in words[UNKNOWN:]], TEXT)


def import_checkpoint(prefix: str, folder: Path, vocabulary: Path | None) -> Run:
    weights = convert(read_checkpoint(prefix))
    settings, dimensions = sizes_of(weights)
    data = Data("original", "records", global_encoder=GlobalEncoder("imported"), local_encoder=LocalEncoder("imported"))
    config = Config(data=data, text=TEXT, model=settings, phases={"imported": Phase()})
    encoders = {branch: {"kind": "imported"} for branch in dimensions.widths}
    run = Run(folder, config, read_vocabulary(vocabulary, dimensions.words), encoders, dimensions.widths)
    model = build_captioner(settings, dimensions)
    restore(model, weights, prefix)
    if is_run(folder):
        raise UserError(f"{folder} holds a run already; choose another --out")
    if not has_begun(folder, "imported"):  # Else an import that was cut short.
        run.refuse_foreign()
    with run.exclusive():
        run.save_weights("imported", "captioner", weights)
        export_captioner(run, model)
        run.save()
    return run
