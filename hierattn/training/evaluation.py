"""Captioning a whole split, and scoring it."""

from dataclasses import dataclass, field

from hierattn.data.records.batches import in_order, report_damaged_shards
from hierattn.data.records.folder import Records
from hierattn.data.text.tokens import END
from hierattn.metrics.confidence import surprisal
from hierattn.metrics.language import language_statistics
from hierattn.metrics.own import own_scores
from hierattn.metrics.scores import Scores, apply_protocol, score
from hierattn.runs.arrays import Arrays
from hierattn.runs.decoder import BatchDecoder
from hierattn.runs.source import CaptionerSource
from hierattn.system.console import progress


@dataclass(frozen=True)
class CaptionedSplit:
    """One split's generated captions, by image id."""

    run: CaptionerSource
    records: Records
    split: str
    tokens: dict[str, list[int]]
    #: Where they were asked for: each image's `boxes`, beside its decoder's output with the attention on them.
    details: dict[str, Arrays] = field(default_factory=dict)
    surprisals: dict[str, float] = field(default_factory=dict)

    @property
    def captions(self) -> dict[str, str]:
        return {image: self.run.vocabulary.decode(tokens) for image, tokens in self.tokens.items()}

    @property
    def unfinished(self) -> list[str]:
        return [image for image, tokens in self.tokens.items() if tokens[-1] != END]

    def results(self) -> list[dict[str, str | int]]:
        """The captions in the COCO results format, whose ids are numbers."""
        return [
            {"image_id": int(image) if image.isdecimal() and image == str(int(image)) else image, "caption": caption}
            for image, caption in self.captions.items()
        ]

    def scores(self, protocol: str, meteor: bool) -> Scores:
        references, captions = self.records.captions[self.split], self.captions
        own = own_scores(self.run.config.evaluation.metrics, references, captions)
        scores = score(*apply_protocol(references, captions, protocol, set(self.unfinished)), meteor)
        return scores | {name: float(values.mean()) for name, values in own.items()}

    def statistics(self, training: set[tuple[str, ...]]) -> dict[str, float]:
        vocabulary = self.run.vocabulary
        words = [vocabulary.spell(tokens) for tokens in self.tokens.values()]
        # Subword tokens can spell any word, so their coverage is of the training captions' words.
        known = len(vocabulary) - vocabulary.reserved if vocabulary.tokens_are_words else len(set().union(*training))
        return language_statistics(words, known, training)


def training_captions(run: CaptionerSource, records: Records) -> set[tuple[str, ...]]:
    """The training captions as the model saw them, without their rare words."""
    encoded = (run.vocabulary.encode(text) for texts in records.captions["train"].values() for text in texts)
    return {tuple(run.vocabulary.spell(ids)) for ids in encoded if ids}


def caption_split(
    run: CaptionerSource,
    decoder: BatchDecoder,
    records: Records,
    split: str,
    seed: int = 0,
    quiet: bool = False,
    with_boxes: bool = False,
) -> CaptionedSplit:
    records.require(split)
    tokens, details, surprisals = {}, {}, {}
    count, size = len(records.captions[split]), run.config.evaluation.batch_size
    with (
        report_damaged_shards(records),
        progress("caption", count, unit="image", shown=count > size and not quiet) as bar,
    ):
        for number, batch in enumerate(in_order(records, split, decoder.branches, size, pictures=with_boxes)):
            for row, (image, output) in enumerate(
                zip(batch["id"].numpy(), decoder(batch, (seed, number)), strict=True)
            ):
                tokens[image.decode()] = output["tokens"].tolist()
                surprisals[image.decode()] = surprisal(tokens[image.decode()], output["log_probability"].tolist())
                if with_boxes:
                    details[image.decode()] = output | {"boxes": batch["local/boxes"][row].numpy()}
            bar.update(len(batch["id"]))
    return CaptionedSplit(run, records, split, tokens, details, surprisals)
