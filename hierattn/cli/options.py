"""Flags that several commands share."""

import os
from argparse import ArgumentParser, Namespace
from typing import Any

from hierattn.system.errors import UserError


def add_data(parser: ArgumentParser, default: str = "scenes, a demo") -> None:
    names = "scenes, custom, coco, coco_small, coco_tiny, flickr8k, flickr30k, records"
    parser.add_argument("--data", metavar="NAME_OR_YAML", help=f"{names}, or a data file (default: {default})")
    parser.add_argument("--root", metavar="DIR", help="the folder with the data set's images and captions")
    add_settings(parser, "override settings, such as phases.mle.epochs=5 (see docs/research/configuration.md)")


def add_settings(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--set", metavar="KEY=VALUE", nargs="+", action="extend", default=[], dest="settings", help=purpose
    )


def check_root(root: str | None) -> None:
    """This runs before TensorFlow is imported, so that a mistyped path is answered at once."""
    if root is not None and not os.path.exists(os.path.expanduser(root)):
        raise UserError(f"the data folder {root} does not exist")


def add_strict(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--strict",
        action="store_true",
        help="fail on a missing or unreadable image, and on any warning about the splits",
    )


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a run directory; or a pretrained model, as a preset such as smolvlm or as a folder"
    )
    parser.add_argument("--phase", help="use this phase's best weights (default: the best phase on validation)")
    parser.add_argument(
        "--prompt", metavar="TEXT", help="another instruction for a pretrained model, or a run made from one"
    )
    add_trust(parser)


def add_trust(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trust-code", action="store_true", help="import the outside code that a run or data file names"
    )


def add_siglip(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--siglip", action="store_true", help="also score the captions against the photographs (downloads 0.8 GB)"
    )


def add_boxes(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--boxes", metavar="FILE", help="COCO boxes, for CHAIR (default: the data set's instances*.json)"
    )


def add_beam(parser: Any) -> None:
    parser.add_argument("--beam", type=int, metavar="N", help="beam search of width N; 1 is greedy")


def add_ensemble(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ensemble", metavar="RUN", action="append", default=[],
        help="average each word's probability with this run's; repeat it for more runs",
    )  # fmt: skip


def add_length(parser: Any) -> None:
    parser.add_argument(
        "--length", choices=["short", "medium", "long"], help="a sentence, two or three, or a paragraph"
    )
    parser.add_argument("--max-words", type=int, metavar="N", help="end every caption within N words")


def length_of(options: Namespace) -> dict[str, Any]:
    return {"length": options.length, "max_words": options.max_words}


def wording_of(options: Namespace) -> dict[str, Any]:
    detail = options.detail if options.tiles is None else options.tiles
    return length_of(options) | {
        "num": options.num,
        "prefix": options.prefix,
        "prepend": options.prepend,
        "detail": detail,
    }


def add_wording(parser: Any) -> None:
    add_length(parser)
    parser.add_argument("--detail", action="store_true", help="also read tiles, for text and small things; it is slow")
    parser.add_argument("--tiles", type=int, metavar="N", help="--detail with N tiles on the longer side (default: 4)")
    parser.add_argument("--num", type=int, default=1, metavar="N", help="give up to N different captions of each image")
    parser.add_argument("--prefix", default="", metavar="TEXT", help="begin every caption with these words")
    parser.add_argument(
        "--prepend",
        default="",
        metavar="TEXT",
        help="put this before every caption, unseen by the model, as for a trigger word",
    )


def add_decoder(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("decoding (default: as the run was validated)")
    add_beam(group)
    group.add_argument("--sample", action="store_true", help="draw each word at random")
    group.add_argument("--temperature", type=float, metavar="T", help="of --sample (default: 1)")
    group.add_argument("--top-k", type=int, metavar="K", help="--sample among the K likeliest words")
    group.add_argument("--top-p", type=float, metavar="P", help="--sample among the fewest words that reach P")
    group.add_argument("--seed", type=int, default=0, help="of --sample (default: 0)")


def decoder_of(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("beam", "sample", "temperature", "top_k", "top_p")}
