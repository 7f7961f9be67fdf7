from argparse import ArgumentParser, Namespace
from pathlib import Path

from hierattn.cli.options import add_beam, add_run


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, help="where to write it (default: RUN/export)")
    add_beam(parser)


def run(options: Namespace) -> None:
    from hierattn.runs.pretrained import open_run
    from hierattn.runtime import start_tensorflow

    stored = open_run(options.run, options.trust_code, options.prompt)
    start_tensorflow()
    from hierattn.runs.restoring import load_captioner
    from hierattn.serving.captioner import check_encoders_available
    from hierattn.serving.decoder import choose_decoder
    from hierattn.serving.export import export_with_encoders
    from hierattn.vision.extractor import build_encoder, specs

    check_encoders_available(stored)
    settings, _ = choose_decoder(stored.decoding, beam=options.beam)
    model = load_captioner(stored, options.phase)
    encoders = {branch: build_encoder(spec) for branch, spec in specs(stored.config.data, model.branches).items()}
    folder = options.out or stored.export
    export_with_encoders(stored, model, encoders, settings, folder)
    print(folder)
