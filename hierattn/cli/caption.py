import contextlib
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.cli.options import add_decoder, add_ensemble, add_run, add_wording, decoder_of, wording_of
from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.app.captioning.description import Description
    from hierattn.runs.source import CaptionerSource


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="image files, and folders to search")
    parser.add_argument("--json", action="store_true", help="print only a list of images, captions and confidences")
    parser.add_argument("--csv", metavar="FILE", type=Path, help="add a draft for each image that has no caption there")
    parser.add_argument("--sidecars", action="store_true", help="write photo.txt beside each image that has none")
    parser.add_argument("--xmp", action="store_true", help="write photo.jpg.xmp for each image with no description")
    parser.add_argument("--embed", action="store_true", help="write the description and alt text into the photograph")
    parser.add_argument(
        "--overwrite", action="store_true", help="draft these images again; a person's captions are always kept"
    )
    parser.add_argument("--attention", metavar="DIR", type=Path, help="write each image's attention pictures here")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write one page that shows each word's attention")
    parser.add_argument("--strict", action="store_true", help="exit with an error if any file cannot be read")
    parser.add_argument(
        "--facts", metavar="FILE", type=Path, help="the CSV file whose columns fill {name} in --prompt (default: --csv)"
    )
    add_ensemble(parser)
    add_wording(parser)
    add_decoder(parser)


def gather(paths: list[Path]) -> list[Path]:
    from hierattn.data.images.finding import search
    from hierattn.system.console import listing, say

    if not any(path.exists() for path in paths):
        raise UserError(f"there is no file or folder {paths[0]}")
    found = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        inside = search(path)
        found += inside.images
        for reason, others in inside.passed_over.items():
            say(f"Left out {len(others):,} ({reason}): {listing([str(other) for other in others])}")
        if not inside.images and len(paths) > 1:
            say(f"Found no images in {path}.")
    if not found:
        raise UserError(f"found no images in {', '.join(map(str, paths))}")
    return list(dict.fromkeys(found))


def check_outputs(options: Namespace, images: list[Path]) -> None:
    from hierattn.cli.caption_views import picture_paths
    from hierattn.system import destinations

    if options.overwrite and not (options.csv or options.sidecars or options.xmp or options.embed):
        raise UserError("--overwrite needs --sidecars, --csv, --xmp or --embed")
    if options.csv:
        destinations.check_destination(options.csv, destinations.CAPTION_TABLE, images)
    if options.html:
        destinations.check_destination(options.html, destinations.CAPTION_PAGE, [*images, options.csv, options.facts])
    if options.attention:
        destinations.check_destination(options.attention, destinations.ANY_FOLDER, [options.csv, options.html])
        for paths in picture_paths(images, options.attention).values():
            for path in filter(Path.exists, paths.values()):
                destinations.check_destination(path, destinations.PICTURE)


def describe_all(
    options: Namespace, stored: "CaptionerSource", images: list[Path]
) -> "Iterator[Description | UserError]":
    from hierattn.app.captioning.captioner import Captioner, announce_device
    from hierattn.app.captioning.sources import open_source
    from hierattn.app.captioning.style import choose_style
    from hierattn.app.folders.stores.facts import FIELD, prompts_from_facts
    from hierattn.system.console import say

    choices = decoder_of(options) | wording_of(options)
    # This names a fault at once.
    choose_style(stored, **{name: x for name, x in choices.items() if name not in ("detail", "prepend")})
    prompts, table, field = None, options.facts or options.csv, FIELD.search(options.prompt or "")
    if field and table:
        prompts = prompts_from_facts(options.prompt, table, images)
    elif options.facts:
        raise UserError('--facts needs a --prompt that names one of its columns, as in "A photograph of {name}."')
    elif field:
        say(f"The model reads {field[0]} as it stands. To fill it from a column, add --facts FILE.")
    others = [open_source(name, options.trust_code, options.prompt) for name in options.ensemble]
    announce_device(stored)
    captioner = Captioner(stored, options.phase, others)
    if prompts is None:
        return captioner.stream(images, options.seed, **choices)
    ready = {image: text for image, text in zip(images, prompts, strict=True) if isinstance(text, str)}
    results = captioner.stream(ready, options.seed, prompt=list(ready.values()), **choices)
    return (prompt if isinstance(prompt, UserError) else next(results) for prompt in prompts)


def run(options: Namespace, prints_captions: bool = True) -> None:
    from hierattn.app.captioning.sources import open_source
    from hierattn.app.folders.descriptions.exiftool import MetadataError
    from hierattn.app.folders.stores.base import CaptionStore
    from hierattn.app.folders.stores.csv_store import CsvStore
    from hierattn.app.folders.stores.job import DraftingJob
    from hierattn.app.folders.stores.sidecar_store import SidecarStore
    from hierattn.app.folders.stores.xmp_store import EmbeddedStore, XmpStore
    from hierattn.cli.caption_views import Views
    from hierattn.system.console import progress, say

    images = gather(options.paths)
    check_outputs(options, images)
    failed = 0
    with contextlib.ExitStack() as stack:
        folders = [path for path in options.paths if path.is_dir()]
        stores: list[CaptionStore] = [stack.enter_context(EmbeddedStore(folders))] if options.embed else []
        stores += [stack.enter_context(CsvStore(options.csv))] if options.csv else []
        stores += [stack.enter_context(XmpStore(images, folders))] if options.xmp else []
        stores += [stack.enter_context(SidecarStore(images, folders))] if options.sidecars else []
        stored = open_source(options.run, options.trust_code, options.prompt)
        job = DraftingJob(images, stores, Path(options.run).absolute().name, options.overwrite)
        for line in job.summary():
            say(line)
        views = Views(options, stored, images)
        if job.to_draft:
            results = describe_all(options, stored, job.to_draft)
            is_long = len(job.to_draft) > 16 and (sys.stderr.isatty() or not prints_captions)
            bar = stack.enter_context(progress("caption", len(job.to_draft), unit="image", shown=is_long))
            for image, result in zip(job.to_draft, results, strict=True):
                bar.update()
                if not isinstance(result, UserError):
                    try:
                        if not job.put(image, {x.caption: x.confidence for x in (result, *result.alternatives)}):
                            say(f"Kept the caption of {image}, which a person has written or may have.")
                    except MetadataError as error:
                        result = error
                if isinstance(result, UserError):
                    say(f"Skipped {result}")
                    views.skipped.append(str(result))
                    failed += 1
                    continue
                if prints_captions:
                    views.add(image, result)
    if options.html:
        views.write_page(job.stored_captions)
    if options.json:
        print(json.dumps(views.as_json, indent=1))
    if failed:
        written = " or written" if options.embed or options.xmp else ""
        message = f"{failed} of {len(images)} files could not be read{written}"
        if options.strict or failed == len(images):
            raise UserError(message)
        say(f"{message}.")
