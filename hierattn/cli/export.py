import dataclasses
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.cli.options import add_beam, add_run
from hierattn.errors import UserError

if TYPE_CHECKING:
    from hierattn.runs.run import Run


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
    from hierattn import destinations, files
    from hierattn.console import say
    from hierattn.inference.captioner import check_encoders_available
    from hierattn.inference.portable import export_adapters, export_engine
    from hierattn.runs.pretrained import open_run

    stored = open_run(options.run, options.trust_code, options.prompt)
    phase, is_saved_model = options.phase or stored.final_phase, options.format == "saved_model"
    if not is_saved_model and (options.beam or options.portable):
        raise UserError(f"--beam and --portable are for a SavedModel, not for --format {options.format}")
    folder = options.out or (stored.export if is_saved_model else stored.folder / options.format)
    files.refuse_undecodable(folder)
    kinds = {"saved_model": destinations.EXPORT, "openvino": destinations.ENGINE_EXPORT, "peft": destinations.ADAPTERS}
    inputs = [stored.saved_model, stored.config.data.local_encoder.weights]
    destinations.check_destination(folder, kinds[options.format], inputs)
    check_encoders_available(stored)
    if stored.has_neighbours(phase):
        say("The export holds the model alone. Only caption and serve also use the run's captioned photographs.")
    if is_saved_model:
        _export_saved_model(stored, phase, folder, options)
    elif options.format == "openvino":
        export_engine(stored, phase, folder)
    else:
        export_adapters(stored, phase, folder)
    print(folder)


def _export_saved_model(stored: "Run", phase: str | None, folder: Path, options: Namespace) -> None:
    from hierattn.console import say
    from hierattn.runtime import start_on_device

    start_on_device()
    from hierattn.decoding.choices import choose_decoder
    from hierattn.encoders.build import build_encoder
    from hierattn.encoders.settings import specs
    from hierattn.inference.export import export_with_encoders
    from hierattn.models.precision import Precision
    from hierattn.runs.restoring import load_captioner

    settings, _ = choose_decoder(stored.decoding, beam=options.beam)
    model = load_captioner(stored, phase)
    precision = Precision.named(stored.config.data.precision)
    if stored.config.data.precision == "int8" and (stored.config.model.rank or not stored.is_adapted):
        say("The run learnt from int8 features. A SavedModel has float32 ones; --format openvino keeps int8.")
    if options.portable:
        precision = dataclasses.replace(precision, dtype="float32")
    elif precision.dtype == "bfloat16":
        say("This export computes in bfloat16, which is slow on processors without it. For those, add --portable.")
    encoders = {
        branch: build_encoder(spec, precision) for branch, spec in specs(stored.config.data, model.branches).items()
    }
    export_with_encoders(stored, model, encoders, settings, folder)
