"""What captions a split's records, so that a run is scored as `caption` would run it."""

import dataclasses
from collections.abc import Iterator, Sequence

from hierattn.config.schema import SIGLIP_BRANCH
from hierattn.inference.decoder import Decoder
from hierattn.inference.networks import CaptionNetworks, Subject
from hierattn.inference.style import Style
from hierattn.inference.writer import Writer, check_ensemble
from hierattn.records.batches import Batch
from hierattn.runs.arrays import Arrays
from hierattn.runs.restoring import load_captioner
from hierattn.runs.run import Run


def subjects_of(batch: Batch, branches: Sequence[str], prompt: str | None = None) -> Iterator[Subject]:
    arrays = {name: batch[name].numpy() for name in branches}
    vectors = arrays.pop(SIGLIP_BRANCH, None)
    for row in range(len(batch[branches[0]])):
        regions = {name: x[row] for name, x in arrays.items()}
        yield Subject(regions, prompt, vector=None if vectors is None else vectors[row, 0])


class SearchDecoder:
    """A `Writer` that is called as a `Decoder` is. With neighbours, it also reads SigLIP's vectors from the batch."""

    def __init__(self, writer: Writer, style: Style) -> None:
        self.writer, self.style, self._own = writer, style, writer.members[0].run.config.model.branches
        self.branches = (*self._own, SIGLIP_BRANCH) if writer.needs_vectors(style) else self._own

    def without_neighbours(self) -> "SearchDecoder":
        return SearchDecoder(self.writer, dataclasses.replace(self.style, uses_neighbours=False))

    def __call__(self, batch: Batch, seed: tuple[int, int] = (0, 0)) -> Iterator[Arrays]:
        subjects, size = list(subjects_of(batch, self.branches, self.style.prompt)), self.writer.batch_size(self.style)
        subjects = [dataclasses.replace(subject, seed=(*seed, row)) for row, subject in enumerate(subjects)]
        for start in range(0, len(subjects), size):
            for captions in self.writer.write(subjects[start : start + size], self.style):
                yield captions[0]


AnyDecoder = Decoder | SearchDecoder


def open_decoder(runs: Sequence[Run], phases: Sequence[str | None], style: Style) -> AnyDecoder:
    """For several runs, it is their ensemble. One of the papers' captioners alone is quickest inside one graph."""
    run = runs[0]
    if len(runs) == 1 and not (run.is_adapted or run.config.uses_neighbours or style.wording.max_words):
        return Decoder(run, load_captioner(run, phases[0]), style.settings, style.sample)
    check_ensemble(runs)
    members = [CaptionNetworks.load(each, phase) for each, phase in zip(runs, phases, strict=True)]
    return SearchDecoder(Writer(members, run.neighbours(phases[0])), style)
