import contextlib
import os
import secrets
import sys
import webbrowser
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hierattn.cli.listening import listen, require_serve_extra
from hierattn.cli.options import add_settings, add_trust
from hierattn.system.errors import Stopped, UserError

USUAL_PORT = 8765


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="the photographs, with or without captions")
    parser.add_argument("--model", metavar="RUN", help="what drafts (default: the last one learnt here, or smolvlm)")
    parser.add_argument("--phase", help="use this phase's best weights of --model")
    parser.add_argument("--prompt", metavar="TEXT", help="another instruction for a pretrained model")
    group = parser.add_argument_group("where captions are kept (default: where they are, or FOLDER/captions.csv)")
    store = group.add_mutually_exclusive_group()
    store.add_argument("--csv", metavar="FILE", type=Path, help="in this table")
    store.add_argument("--sidecars", action="store_true", help="in photo.txt")
    store.add_argument("--xmp", action="store_true", help="in photo.jpg.xmp")
    store.add_argument("--embed", action="store_true", help="inside the photographs")
    parser.add_argument("--port", type=int, help=f"default: {USUAL_PORT}, or any that is free")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    add_settings(parser, "settings for learning, such as phases.mle.epochs=2")
    add_trust(parser)


def run(options: Namespace) -> None:
    require_serve_extra("review")
    import filelock
    import uvicorn

    from hierattn.app.folders.stores.base import CaptionStore
    from hierattn.app.folders.stores.csv_store import CsvStore
    from hierattn.app.review.collection import WORKSPACE, Collection
    from hierattn.app.review.drafting import Drafter
    from hierattn.app.review.http import build_app
    from hierattn.app.review.learning import Learner
    from hierattn.app.review.model_process import ModelChoice
    from hierattn.app.review.rounds import Rounds, first_choices
    from hierattn.app.review.stores import BY_FLAG, usual_store
    from hierattn.app.server.connections import ImpatientProtocol
    from hierattn.data.images.finding import search
    from hierattn.system import files
    from hierattn.system.console import say

    folder = options.folder.expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"there is no folder {options.folder}")
    if not (images := search(folder).images):
        raise UserError(f"found no images in {options.folder}")
    if options.model and os.path.dirname(options.model) and not os.path.isdir(os.path.expanduser(options.model)):
        raise UserError(f"there is no run {options.model}")
    workspace = folder / WORKSPACE
    if links := [path for path in (workspace, *workspace.glob("*")) if path.is_symlink()]:
        raise UserError(f"{links[0]} is a link, and review writes only inside the folder; remove it")
    files.check_writable(workspace, is_folder=True)
    with contextlib.ExitStack() as stack:
        flagged = [kind for flag, kind in BY_FLAG.items() if getattr(options, flag)]
        if options.csv:
            store: CaptionStore = CsvStore(options.csv)
        else:
            store = flagged[0](roots=[folder]) if flagged else usual_store(folder, images)
        try:
            stack.enter_context(files.lock(workspace / "review.lock").acquire(blocking=False))
        except filelock.Timeout:
            raise UserError(f"{options.folder} is being reviewed already; open that address in another tab") from None
        try:
            listener = stack.enter_context(listen("127.0.0.1", USUAL_PORT if options.port is None else options.port))
        except UserError:
            if options.port is not None:
                raise
            listener = stack.enter_context(listen("127.0.0.1", 0))
        collection = Collection(folder, images, stack.enter_context(store))
        asked = ModelChoice(options.model or "", options.phase, options.prompt, options.trust_code)
        base, choice = first_choices(collection, asked)
        drafter = Drafter(collection, choice)
        stack.callback(drafter.close)
        learner = Learner(Rounds(collection, drafter, base), options.settings)
        stack.callback(learner.stop)
        token = secrets.token_urlsafe(24)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
        app = build_app(learner, token)
        say(f"Reviewing {len(images):,} photographs, with the captions in {store.name}. Until Ctrl-C, open:")
        print(address, flush=True)
        if sys.stdout.isatty() and not options.no_browser and (sys.platform != "linux" or "DISPLAY" in os.environ):
            webbrowser.open(address)
        with contextlib.suppress(Stopped):
            config = uvicorn.Config(app, http=ImpatientProtocol, log_level="warning", timeout_graceful_shutdown=3)
            uvicorn.Server(config).run([listener])
