import dataclasses
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hierattn.cli.options import add_beam, add_run


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, help="where to write it (default: RUN/export)")
    parser.add_argument("--portable", action="store_true", help="use float32 kernels, even for a run in bfloat16")
    add_beam(parser)


def run(options: Namespace) -> None:
    from hierattn import destinations, files
    from hierattn.console import say
    from hierattn.runs.pretrained import open_run
    from hierattn.runtime import start_on_device

    stored = open_run(options.run, options.trust_code, options.prompt)
    folder = options.out or stored.export
    files.refuse_undecodable(folder)
    destinations.check_destination(
        folder, destinations.EXPORT, [stored.saved_model, stored.config.data.local_encoder.weights]
    )
    start_on_device()
    from hierattn.encoders.build import build_encoder
    from hierattn.encoders.settings import specs
    from hierattn.inference.captioner import check_encoders_available
    from hierattn.inference.decoder import choose_decoder
    from hierattn.inference.export import export_with_encoders
    from hierattn.models.precision import Precision
    from hierattn.runs.restoring import load_captioner

    check_encoders_available(stored)
    settings, _ = choose_decoder(stored.decoding, beam=options.beam)
    model = load_captioner(stored, options.phase)
    precision = Precision.named(stored.config.data.precision)
    if options.portable:
        precision = dataclasses.replace(precision, dtype="float32")
    elif precision.dtype == "bfloat16":
        say("This export computes in bfloat16, which is slow on processors without it. For those, add --portable.")
    encoders = {
        branch: build_encoder(spec, precision) for branch, spec in specs(stored.config.data, model.branches).items()
    }
    export_with_encoders(stored, model, encoders, settings, folder)
    print(folder)
