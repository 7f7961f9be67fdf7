import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hierattn.cli.options import add_decoder, add_run, add_wording, decoder_of
from hierattn.errors import UserError

if TYPE_CHECKING:
    from hierattn.inference.captioner import Description
    from hierattn.runs.run import Run


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="image files, and folders to search")
    parser.add_argument("--json", action="store_true", help="print only a list of images, captions and confidences")
    parser.add_argument("--csv", metavar="FILE", type=Path, help="add a row for each image that the file lacks")
    parser.add_argument("--sidecars", action="store_true", help="write photo.txt beside each image that has none")
    parser.add_argument("--overwrite", action="store_true", help="replace existing sidecars, and start the CSV afresh")
    parser.add_argument("--attention", metavar="DIR", type=Path, help="write each image's attention pictures here")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write one page that shows each word's attention")
    parser.add_argument("--strict", action="store_true", help="exit with an error if any file cannot be read")
    add_wording(parser)
    add_decoder(parser)


def gather(paths: list[Path]) -> list[Path]:
    from hierattn.console import say
    from hierattn.images.finding import find_images

    if not any(path.exists() for path in paths):
        raise UserError(f"there is no file or folder {paths[0]}")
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
    from hierattn.captions.outputs import CsvFile, Sidecars
    from hierattn.console import say
    from hierattn.runs.pretrained import open_run

    found = gather(options.paths)
    if options.overwrite and not (options.csv or options.sidecars):
        raise UserError("--overwrite needs --sidecars or --csv")
    if options.html and (options.html in found or options.html == options.csv):
        raise UserError(f"--html would overwrite {options.html}; choose another name")
    for path in filter(None, (options.html, options.attention)):
        files.check_writable(path, is_folder=path is options.attention)
    outputs: list[CsvFile | Sidecars] = [CsvFile(options.csv, options.overwrite)] if options.csv else []
    outputs += [Sidecars(found, options.overwrite)] if options.sidecars else []
    stored = open_run(options.run, options.trust_code, options.prompt)
    paths = [path for path in found if not (outputs and all(output.has(path) for output in outputs))]
    if len(paths) < len(found):
        say(f"Skipped {len(found) - len(paths):,} images that have their captions already; --overwrite redoes them.")
    captions = caption_all(stored, paths, outputs, options) if paths else []
    if options.json:
        print(json.dumps(captions, indent=1))
    if failed := len(paths) - len(captions):
        message = f"{failed} of {len(found)} files could not be read"
        if options.strict or failed == len(found):
            raise UserError(message)
        say(f"{message}.")


def caption_all(stored: "Run", paths: list[Path], outputs: list[Any], options: Namespace) -> list[dict[str, Any]]:
    """Writes every output as it goes, and returns the JSON objects."""
    from hierattn import files
    from hierattn.console import progress, say, write
    from hierattn.runtime import start_on_device

    start_on_device()
    from hierattn.inference.captioner import Captioner, as_json
    from hierattn.plots.views import grid_view
    from hierattn.server.page import page, page_entry

    decoding = decoder_of(options) | {"num": options.num, "prefix": options.prefix}
    results = Captioner(stored, options.phase)._stream(paths, options.seed, **decoding)
    captions, entries = [], []
    names: set[str] = set()
    with progress("caption", len(paths), unit="image", shown=len(paths) > 16 and sys.stderr.isatty()) as bar:
        for path, result in zip(paths, results, strict=True):
            bar.update()
            if isinstance(result, UserError):
                say(f"Skipped {result}")
                continue
            for output in outputs:
                if not output.has(path):
                    output.add(path, {found.caption: found.confidence for found in (result, *result.alternatives)})
            captions.append(as_json(str(path), result))
            for found in (result, *result.alternatives):
                if not options.json:
                    write(f"{path}\t{found.caption}", sys.stdout)
                if found.truncated:
                    say(f"A caption of {path} was cut off at the limit on its length.")
            view = grid_view(stored.encoders, result.image)
            if options.attention:
                write_pictures(result, view, options.attention, unused_name(path.stem, names))
            if options.html:
                entries.append(page_entry(str(path), result, view))
    if entries:
        files.write_text(options.html, page(entries))
    return captions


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

    folder.mkdir(parents=True, exist_ok=True)
    output = {key: value for key, value in vars(result).items() if value is not None}
    for kind, figure in attention_figures(result.image, result.words, output, result.boxes, view).items():
        (folder / f"{name}.{kind}.png").write_bytes(png(figure))
