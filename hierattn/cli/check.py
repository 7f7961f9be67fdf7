import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hierattn.cli.options import add_settings
from hierattn.system.errors import UserError

NOT_ENGLISH = "Warning: most of these captions do not look like English sentences, for which alone check works."


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="the photographs, with their captions")
    parser.add_argument("--captions", metavar="FILE", help="the caption file, or sidecars (default: found in FOLDER)")
    parser.add_argument("--json", action="store_true", help="print only a list, with the worst caption first")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write a page of the worst, with their photographs")
    add_settings(parser, "how to read the captions, such as data.caption_column=text")


def read_captions(options: Namespace) -> tuple[dict[Path, list[str]], list[str]]:
    """Every caption in the folder, drafts included, found as training finds them; and the images that have none."""
    from hierattn.config.loading import Request, combine
    from hierattn.config.schema import Config
    from hierattn.config.validation import build
    from hierattn.data.datasets.report import NO_CAPTION
    from hierattn.data.datasets.sources import read_given
    from hierattn.data.datasets.split_names import SEEDED
    from hierattn.system.console import listing, say

    if not options.folder.expanduser().is_dir():
        raise UserError(f"there is no folder {options.folder}")
    if other := [setting for setting in options.settings if not setting.startswith("data.")]:
        raise UserError(f"here --set changes only data.* settings, not {other[0]}")
    settings = ["data.drafts=true", f"data.splits={SEEDED}", *options.settings]
    settings += [f"data.captions={options.captions}"] if options.captions else []
    data = build(Config, combine(Request(None, "custom", str(options.folder), settings).layers())).data
    source = read_given(data, read_files=False)
    for reason, counted in source.report.left_out.items():
        say(f"Left out {len(counted.names):,} ({reason}): {listing(list(counted.names))}")
    photos = (photo for photos in source.splits.values() for photo in photos)

    def as_typed(path: Path) -> Path:
        """An archive's images lie in the cache."""
        return options.folder / path.relative_to(str(data.root)) if path.is_relative_to(str(data.root)) else path

    found = {as_typed(photo.path): photo.captions for photo in photos if photo.path}
    uncaptioned = [name for reason, x in source.report.left_out.items() if reason == NO_CAPTION for name in x.names]
    return {path.expanduser(): list(dict.fromkeys(found[path])) for path in sorted(found)}, uncaptioned


def run(options: Namespace) -> None:
    from hierattn.app.checking import views
    from hierattn.app.checking.sentences import MAX_WORDS, WORD, looks_english
    from hierattn.system import destinations, files
    from hierattn.system.console import progress, say

    captions, uncaptioned = read_captions(options)
    if options.html:
        destinations.check_destination(options.html, destinations.CHECK_PAGE, [*captions, options.captions])
    texts = [text for found in captions.values() for text in found]
    if 2 * sum(map(looks_english, texts)) < len(texts):
        say(NOT_ENGLISH)
    if long := sum(len(WORD.findall(text)) > MAX_WORDS for text in texts):
        say(f"Only the first {MAX_WORDS} words of {long:,} longer captions are checked.")
    from hierattn.app.checking.checker import Checker

    verdicts, skipped = [], []
    with progress("check", len(captions), unit="image") as bar:
        for result in Checker().check(captions):
            if isinstance(result, UserError):
                say(f"Skipped {result}")
                skipped.append(str(result))
            else:
                verdicts += result
            bar.update()
    if not verdicts:
        raise UserError(f"none of the captioned photographs in {options.folder} could be read")
    verdicts.sort(key=lambda verdict: verdict.confidence)
    if options.html:
        files.write_text(options.html, views.page(verdicts, skipped, uncaptioned))
    if options.json:
        print(json.dumps(list(map(views.as_json, verdicts)), indent=1))
    else:
        print("\n".join(map(views.as_line, verdicts)))
