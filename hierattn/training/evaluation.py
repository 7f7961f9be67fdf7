"""Captioning a whole split, and scoring it."""

from dataclasses import dataclass

from hierattn.console import progress
from hierattn.data.batches import in_order, naming_damage
from hierattn.data.records import Records
from hierattn.metrics.language import language_statistics
from hierattn.metrics.scores import Scores, apply_protocol, score
from hierattn.runs.run import Run
from hierattn.serving.decoder import Decoder
from hierattn.tokens import END


@dataclass(frozen=True)
class Captioned:
    """One split's generated captions, by image id."""

    run: Run
    records: Records
    split: str
    tokens: dict[str, list[int]]

    @property
    def captions(self) -> dict[str, str]:
        return {image: self.run.vocabulary.decode(tokens) for image, tokens in self.tokens.items()}

    @property
    def unfinished(self) -> list[str]:
        return [image for image, tokens in self.tokens.items() if tokens[-1] != END]

    def results(self) -> list[dict[str, str | int]]:
        """In the COCO results format, whose ids are numbers."""
        return [
            {"image_id": int(image) if image.isdecimal() and image == str(int(image)) else image, "caption": caption}
            for image, caption in self.captions.items()
        ]

    def scores(self, protocol: str, meteor: bool) -> Scores:
        return score(
            *apply_protocol(self.records.captions[self.split], self.captions, protocol, set(self.unfinished)), meteor
        )

    def statistics(self, training: set[tuple[str, ...]]) -> dict[str, float]:
        vocabulary = self.run.vocabulary
        words = [vocabulary.spell(tokens) for tokens in self.tokens.values()]
        # Subword tokens can spell any word, so their coverage is of the training captions' words.
        known = len(set().union(*training)) if self.run.is_adapted else len(vocabulary) - vocabulary.reserved
        return language_statistics(words, known, training)


def training_captions(run: Run, records: Records) -> set[tuple[str, ...]]:
    """As the model saw them, without their rare words."""
    encoded = (run.vocabulary.encode(text) for texts in records.captions["train"].values() for text in texts)
    return {tuple(run.vocabulary.spell(ids)) for ids in encoded if ids}


def caption_split(
    run: Run, decoder: Decoder, records: Records, split: str, seed: int = 0, quiet: bool = False
) -> Captioned:
    tokens, count, size = {}, len(records.captions[split]), run.config.evaluation.batch_size
    with naming_damage(records), progress("caption", count, unit="image", shown=count > size and not quiet) as bar:
        for number, batch in enumerate(in_order(records, split, decoder.branches, size)):
            for image, output in zip(batch["id"].numpy(), decoder(batch, (seed, number)), strict=True):
                tokens[image.decode()] = output["tokens"].tolist()
            bar.update(len(batch["id"]))
    return Captioned(run, records, split, tokens)
