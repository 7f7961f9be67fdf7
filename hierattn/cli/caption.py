import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.cli.options import add_decoder, add_run, decoder_of
from hierattn.errors import UserError

if TYPE_CHECKING:
    from hierattn.serving.captioner import Description


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="image files, and folders to search")
    parser.add_argument("--json", action="store_true", help='print only a list of {"image": ..., "caption": ...}')
    parser.add_argument("--attention", metavar="DIR", type=Path, help="write each image's attention pictures here")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write one page that shows each word's attention")
    parser.add_argument("--strict", action="store_true", help="exit with an error if any file cannot be read")
    add_decoder(parser)


def gather(paths: list[Path]) -> list[Path]:
    from hierattn.console import say
    from hierattn.vision.images import find_images

    found = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
        elif inside := find_images(path):
            found += inside
        elif len(paths) > 1:
            say(f"Found no images in {path}.")
    if not found:
        raise UserError(f"found no images in {', '.join(map(str, paths))}")
    return list(dict.fromkeys(found))


def run(options: Namespace) -> None:
    from hierattn import files
    from hierattn.console import progress, say
    from hierattn.runs.pretrained import open_run
    from hierattn.runtime import start_tensorflow

    stored, paths = open_run(options.run, options.trust_code, options.prompt), gather(options.paths)
    if options.html and (options.html.is_dir() or options.html in paths):
        raise UserError(
            f"--html needs the name of a page to write, and {options.html} is a folder or one of the images"
        )
    start_tensorflow()
    from hierattn.plots.attention import grid_view
    from hierattn.plots.page import page, page_entry
    from hierattn.serving.captioner import Captioner

    results = Captioner(stored, options.phase)._stream(paths, options.seed, **decoder_of(options))
    captions, entries = [], []
    names: set[str] = set()
    with progress("caption", len(paths), unit="image", shown=len(paths) > 16) as bar:
        for path, result in zip(paths, results, strict=True):
            bar.update()
            if isinstance(result, UserError):
                say(f"Skipped {result}")
                continue
            captions.append({"image": str(path), "caption": result.caption})
            if not options.json:
                bar.write(f"{path}\t{result.caption}")
            view = grid_view(stored.encoders, result.image)
            if options.attention:
                write_pictures(result, view, options.attention, unused_name(path.stem, names))
            if options.html:
                entries.append(page_entry(str(path), result, view))
    if options.json:
        print(json.dumps(captions, indent=1))
    if entries:
        files.write_text(options.html, page(entries))
    if len(captions) < len(paths):
        message = f"{len(paths) - len(captions)} of {len(paths)} files could not be read"
        if options.strict or not captions:
            raise UserError(message)
        say(f"{message}.")


def unused_name(stem: str, taken: set[str]) -> str:
    """Images in different folders may share a name."""
    stem = stem[:60]
    name = next(
        n for n in (f"{stem}-{i}" if i > 1 else stem for i in range(1, len(taken) + 2)) if n.casefold() not in taken
    )
    taken.add(name.casefold())
    return name


def write_pictures(result: "Description", view: tuple[float, ...], folder: Path, name: str) -> None:
    from hierattn.plots.attention import attention_figures, png
    from hierattn.vision.images import shrink

    folder.mkdir(parents=True, exist_ok=True)
    output = {key: value for key, value in vars(result).items() if value is not None}
    for kind, figure in attention_figures(shrink(result.image, 480), result.words, output, result.boxes, view).items():
        (folder / f"{name}.{kind}.png").write_bytes(png(figure))
