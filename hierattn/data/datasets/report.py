"""What was read of a data set. Every row and every image is either used, or counted here under a reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hierattn.system.console import listing, table
from hierattn.system.errors import UserError

NO_IMAGE, UNREADABLE, NO_CAPTION, EMPTY = "missing image file", "unreadable", "no caption", "empty caption"
NO_SPLIT = "in no split"
DRAFT = "a model's draft, which data.drafts=true trains on"


@dataclass
class LeftOut:
    names: list[str] = field(default_factory=list)
    images: int = 0
    captions: int = 0


@dataclass
class ReadReport:
    #: Which files and columns were read, and which were passed over.
    notes: list[str] = field(default_factory=list)
    #: What may make the results wrong. `--strict` refuses these.
    warnings: list[str] = field(default_factory=list)
    #: Where each split came from.
    origins: dict[str, str] = field(default_factory=dict)
    #: The splits that the data set does not give, and that were drawn from its training images.
    drawn: list[str] = field(default_factory=list)
    left_out: dict[str, LeftOut] = field(default_factory=dict)

    def leave_out(self, reason: str, name: str, images: int = 0, captions: int = 0) -> None:
        counted = self.left_out.setdefault(reason, LeftOut())
        counted.names.append(name)
        counted.images += images
        counted.captions += captions

    def add(self, other: "ReadReport") -> None:
        self.notes += other.notes
        self.origins |= other.origins
        for reason, theirs in other.left_out.items():
            ours = self.left_out.get(reason, LeftOut())
            self.left_out[reason] = LeftOut(
                ours.names + theirs.names, ours.images + theirs.images, ours.captions + theirs.captions
            )

    def names(self, reason: str) -> list[str]:
        return self.left_out.get(reason, LeftOut()).names

    def refuse_faults(self) -> None:
        """This is what `--strict` does."""
        if missing := self.names(NO_IMAGE):
            raise UserError(f"{len(missing)} captioned images are missing: {listing(missing)}")
        if unreadable := self.names(UNREADABLE):
            raise UserError(f"{len(unreadable)} images cannot be read: {listing(unreadable)}")
        if self.warnings:
            raise UserError(self.warnings[0])

    def describe(self, used: Mapping[str, Sequence[Sequence[str]]]) -> str:
        """`used` has the captions of each image of each split."""
        rows = [["", "images", "captions"]]
        rows += [[split, f"{len(images):,}", f"{sum(map(len, images)):,}"] for split, images in used.items()]
        rows += [["left out", f"{x.images:,}", f"{x.captions:,}"] for x in self.left_out.values()]
        remarks = ["", *(self.origins.get(split, "") for split in used)]
        remarks += [
            f"{reason}: {listing(x.names, 20 if reason == NO_IMAGE else 5)}" for reason, x in self.left_out.items()
        ]
        lines = [f"{row}  {remark}".rstrip() for row, remark in zip(table(rows).split("\n"), remarks, strict=True)]
        return "\n".join([*self.notes, *lines, *(f"Warning: {warning}." for warning in self.warnings)])
