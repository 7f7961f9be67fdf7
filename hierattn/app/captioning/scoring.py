"""What captions a split's records, so that a run is scored as `caption` would run it."""

import dataclasses
from collections.abc import Iterator, Sequence

from hierattn.app.captioning.networks import Subject, load_networks
from hierattn.app.captioning.style import Style
from hierattn.app.captioning.writer import Writer, check_ensemble
from hierattn.app.pretrained.neighbours import load_neighbours
from hierattn.config.models import SIGLIP_BRANCH
from hierattn.data.records.batches import Batch
from hierattn.runs.arrays import Arrays
from hierattn.runs.decoder import BatchDecoder, Decoder
from hierattn.runs.restoring import load_captioner
from hierattn.runs.source import CaptionerSource


def subjects_of(batch: Batch, branches: Sequence[str], prompt: str | None = None) -> Iterator[Subject]:
    arrays = {name: batch[name].numpy() for name in branches}
    vectors = arrays.pop(SIGLIP_BRANCH, None)
    for row in range(len(batch[branches[0]])):
        regions = {name: x[row] for name, x in arrays.items()}
        yield Subject(regions, prompt, vector=None if vectors is None else vectors[row, 0])


class SearchDecoder:
    """A `Writer` that is called as a `Decoder` is. With neighbours, it also reads SigLIP's vectors from the batch."""

    def __init__(self, writer: Writer, style: Style) -> None:
        self.writer, self.style, self._own = writer, style, writer.members[0].source.config.model.branches
        self.branches = (*self._own, SIGLIP_BRANCH) if writer.needs_vectors(style) else self._own

    def without_neighbours(self) -> "SearchDecoder":
        return SearchDecoder(self.writer, dataclasses.replace(self.style, uses_neighbours=False))

    def __call__(self, batch: Batch, seed: tuple[int, int] = (0, 0)) -> Iterator[Arrays]:
        subjects, size = list(subjects_of(batch, self.branches, self.style.prompt)), self.writer.batch_size(self.style)
        subjects = [dataclasses.replace(subject, seed=(*seed, row)) for row, subject in enumerate(subjects)]
        for start in range(0, len(subjects), size):
            for captions in self.writer.write(subjects[start : start + size], self.style):
                yield captions[0]


def open_decoder(sources: Sequence[CaptionerSource], phases: Sequence[str | None], style: Style) -> BatchDecoder:
    """For several runs, it is their ensemble. One of the papers' captioners alone is quickest inside one graph."""
    source = sources[0]
    if len(sources) == 1 and not (
        source.family.takes_prompts or source.config.uses_neighbours or style.wording.max_words
    ):
        return Decoder(source, load_captioner(source, phases[0]), style.settings, style.sample)
    check_ensemble(sources)
    members = [load_networks(each, phase) for each, phase in zip(sources, phases, strict=True)]
    return SearchDecoder(Writer(members, load_neighbours(source, phases[0])), style)
