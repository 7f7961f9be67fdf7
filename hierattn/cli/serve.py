import contextlib
from argparse import ArgumentParser, Namespace

from hierattn.cli.listening import listen, require_serve_extra
from hierattn.cli.options import add_beam, add_ensemble, add_run, add_wording, wording_of
from hierattn.system.errors import Stopped


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes any that is free")
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, which only this computer reaches")
    add_ensemble(parser)
    add_beam(parser)
    add_wording(parser)


def run(options: Namespace) -> None:
    from hierattn.app.captioning.sources import open_source
    from hierattn.system.console import say
    from hierattn.system.provenance import version_of

    require_serve_extra("serve")
    stored = open_source(options.run, options.trust_code, options.prompt)
    with listen(options.host, options.port) as listener:
        import numpy as np
        import uvicorn

        from hierattn.app.captioning.captioner import Captioner, announce_device
        from hierattn.app.server.batcher import Batcher
        from hierattn.app.server.connections import ImpatientProtocol
        from hierattn.app.server.http import build_app

        announce_device(stored)
        others = [open_source(name, options.trust_code, options.prompt) for name in options.ensemble]
        captioner, decoding = Captioner(stored, options.phase, others), wording_of(options) | {"beam": options.beam}
        # This compiles the model now, so that no request has to wait for that.
        captioner.caption(np.zeros((64, 64, 3), np.uint8), **decoding)
        app = build_app(Batcher(captioner, **decoding), version_of("hierattn"))
        host = f"[{options.host}]" if ":" in options.host else options.host
        say(f"Serving {options.run} at http://{host}:{listener.getsockname()[1]}/ until Ctrl-C.")
        with contextlib.suppress(Stopped):
            config = uvicorn.Config(app, http=ImpatientProtocol, log_level="warning", timeout_graceful_shutdown=10)
            uvicorn.Server(config).run([listener])
