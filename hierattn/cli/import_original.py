from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import cast

from hierattn.system.errors import UserError


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("prefix", metavar="PREFIX", help="the checkpoint, such as model/lstm/model-10")
    parser.add_argument("--out", required=True, type=Path, metavar="RUN", help="the run directory to make")
    parser.add_argument("--vocabulary", type=Path, metavar="JSON", help="its words, as {word: id}; else word 7 is w7")


def run(options: Namespace) -> None:
    from hierattn.system.runtime import start_tensorflow

    if not any(Path(f"{options.prefix}{ending}").exists() for ending in ("", ".index")):
        raise UserError(f"there is no checkpoint at {options.prefix}")
    start_tensorflow()
    from hierattn.config.models import HierarchicalSettings
    from hierattn.studies.original import import_checkpoint

    imported = import_checkpoint(options.prefix, options.out, options.vocabulary)
    model = cast(HierarchicalSettings, imported.config.model)
    print(
        f"Imported {len(imported.vocabulary):,} words, embedding {model.embedding}, "
        f"{model.units} and {model.local_units} units, "
        f"features {imported.widths['global']} and {imported.widths['local']} wide.\n"
        f"SavedModel: {imported.saved_model}"
    )
