"""Makes a run from a checkpoint and a vocabulary of Yan et al.'s released code."""

from pathlib import Path

from hierattn.config.encoders import ImportedFeatures, ImportedObjects
from hierattn.config.phases import MlePhase
from hierattn.config.schema import Config, Data, Text
from hierattn.data.text.tokens import UNKNOWN
from hierattn.data.text.vocabulary import RESERVED, Vocabulary
from hierattn.models.build import build_captioner
from hierattn.models.yan.convert import convert, read_checkpoint, sizes_of
from hierattn.runs.export import export_captioner
from hierattn.runs.restoring import restore
from hierattn.runs.run import Run, has_begun, is_run
from hierattn.system import files
from hierattn.system.errors import UserError

TEXT = Text(cleaning="original", min_count=4)


def read_vocabulary(path: Path | None, size: int) -> Vocabulary:
    """JSON with `{word: id}`, `{id: word}` or a list of words. Without a file, word 7 is spelled "w7"."""
    if path is None:
        return Vocabulary(RESERVED[:UNKNOWN] + [f"w{index}" for index in range(UNKNOWN, size)], TEXT)
    if path.suffix in (".pkl", ".pickle"):
        raise UserError(
            f"{path} is a pickle, which could run code; convert it to JSON (docs/research/yan.md shows how)"
        )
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
    data = Data(
        "original", "records", global_encoder=ImportedFeatures("imported"), local_encoder=ImportedObjects("imported")
    )
    config = Config(data=data, text=TEXT, model=settings, phases={"imported": MlePhase()})
    encoders = {branch: {"kind": "imported"} for branch in dimensions.widths}
    run = Run(folder, config, read_vocabulary(vocabulary, dimensions.words), encoders, dimensions.widths)
    model = build_captioner(settings, dimensions)
    restore(model, weights, prefix)
    if is_run(folder):
        raise UserError(f"{folder} holds a run already; choose another --out")
    if not has_begun(folder, "imported"):  # Any files that the folder has are from an import that was cut short.
        run.refuse_foreign()
    with run.exclusive():
        run.save_weights("imported", "captioner", weights)
        export_captioner(run, model, run.saved_model)
        run.save()
    return run
