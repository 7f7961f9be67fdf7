import dataclasses
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.cli.options import add_beam, add_run
from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.runs.source import CaptionerSource


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--format", choices=["saved_model", "openvino", "peft"], default="saved_model",
        help="a SavedModel (the default), OpenVINO's files with a script that runs them, or adapters for transformers",
    )  # fmt: skip
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: RUN/export, RUN/openvino or RUN/peft")
    parser.add_argument("--portable", action="store_true", help="use float32 kernels, even for a run in bfloat16")
    add_beam(parser)


def run(options: Namespace) -> None:
    from hierattn.app.captioning.captioner import check_encoders_available
    from hierattn.app.captioning.portable import export_adapters, export_engine
    from hierattn.app.captioning.sources import open_source
    from hierattn.app.pretrained.neighbours import has_neighbours
    from hierattn.system import destinations, files
    from hierattn.system.console import say

    stored = open_source(options.run, options.trust_code, options.prompt)
    phase, is_saved_model = options.phase or stored.final_phase, options.format == "saved_model"
    if not is_saved_model and (options.beam or options.portable):
        raise UserError(f"--beam and --portable are for a SavedModel, not for --format {options.format}")
    folder = options.out or stored.folder / ("export" if is_saved_model else options.format)
    files.refuse_undecodable(folder)
    kinds = {"saved_model": destinations.EXPORT, "openvino": destinations.ENGINE_EXPORT, "peft": destinations.ADAPTERS}
    inputs = [stored.folder / "saved_model", getattr(stored.config.data.local_encoder, "weights", None)]
    destinations.check_destination(folder, kinds[options.format], inputs)
    check_encoders_available(stored)
    if has_neighbours(stored, phase):
        say("The export holds the model alone. Only caption and serve also use the run's captioned photographs.")
    if is_saved_model:
        _export_saved_model(stored, phase, folder, options)
    elif options.format == "openvino":
        export_engine(stored, phase, folder)
    else:
        export_adapters(stored, phase, folder)
    print(folder)


def _export_saved_model(stored: "CaptionerSource", phase: str | None, folder: Path, options: Namespace) -> None:
    from hierattn.system.console import say
    from hierattn.system.runtime import start_on_device

    start_on_device()
    from hierattn.data.encoders.build import build_encoder
    from hierattn.data.encoders.settings import specs
    from hierattn.decoding.choices import choose_decoder
    from hierattn.models.precision import Precision
    from hierattn.runs.export import export_with_encoders
    from hierattn.runs.restoring import load_captioner
    from hierattn.runs.run import Run

    settings, _ = choose_decoder(stored.decoding, beam=options.beam)
    model = load_captioner(stored, phase)
    precision = Precision.named(stored.config.data.precision)
    if stored.config.data.precision == "int8" and isinstance(stored, Run):
        say("The run learnt from int8 features. A SavedModel has float32 ones; --format openvino keeps int8.")
    if options.portable:
        precision = dataclasses.replace(precision, dtype="float32")
    elif precision.dtype == "bfloat16":
        say("This export computes in bfloat16, which is slow on processors without it. For those, add --portable.")
    encoders = {
        branch: build_encoder(spec, precision) for branch, spec in specs(stored.config.data, model.branches).items()
    }
    export_with_encoders(stored, model, encoders, settings, folder)
