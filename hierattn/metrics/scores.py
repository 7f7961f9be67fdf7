"""BLEU, METEOR, ROUGE-L, CIDEr and self-retrieval, under the `standard` and `original` protocols."""

from collections.abc import Collection, Mapping, Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from hierattn.data.text.ptb import tokenize
from hierattn.data.text.vocabulary import space_out, split_words
from hierattn.metrics import meteor as meteor_jar
from hierattn.metrics.retrieval import self_retrieval
from hierattn.system.console import listing, table
from hierattn.system.errors import UserError

TITLES = {"bleu_1": "BLEU-1", "bleu_2": "BLEU-2", "bleu_3": "BLEU-3", "bleu_4": "BLEU-4", "meteor": "METEOR",
          "rouge_l": "ROUGE-L", "cider": "CIDEr", "self_retrieval": "Self-retrieval"}  # fmt: skip
ONE_IMAGE = "CIDEr is 0 for a single image: it weighs words by how few of the scored images' references use them."
#: CIDEr-D multiplies by `exp(-d^2 / 72)` for a difference of d words in length. From about this many words on, good
#: captions differ by so many that their score follows their length and not their content.
LONG_CAPTION_WORDS = 40
TOO_LONG = (
    f"CIDEr means nothing at this length: the references average over {LONG_CAPTION_WORDS} words, and its penalty on "
    "a difference in length outweighs the content. Go by ROUGE-L or METEOR."
)

Scores = dict[str, float | None]
References = Mapping[str, Sequence[str]]


def are_long(references: References) -> bool:
    lengths = [len(space_out(text).split()) for texts in references.values() for text in texts]
    return sum(lengths) > LONG_CAPTION_WORDS * len(lengths)


def doubts_about_cider(references: References) -> list[str]:
    """What a user should be told before they trust CIDEr on these references."""
    if len(references) == 1:
        return [ONE_IMAGE]
    return [TOO_LONG] if are_long(references) else []


def tokenized(caption: str) -> str:
    return " ".join(tokenize(space_out(caption)))


def apply_protocol(
    references: References, candidates: Mapping[str, str], protocol: str, unfinished: Collection[str] = ()
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The candidates and their references, tokenised. `tokenized` only tidies white space."""
    if unknown := [image for image in candidates if not references.get(image)]:
        raise UserError(f"no references for the image ids {listing(unknown)}; are both from the same data set?")
    if protocol != "original":
        clean = tokenized if protocol == "standard" else lambda text: " ".join(text.split())
        return (
            {image: [clean(text) for text in references[image]] for image in candidates},
            {image: clean(text) for image, text in candidates.items()},
        )
    cleaned = {image: [split_words(text, "original") for text in references[image]] for image in candidates}
    kept = {image: [" ".join([*words, "."]) for words in found if len(words) <= 20] for image, found in cleaned.items()}
    kept = {image: texts for image, texts in kept.items() if texts}
    return kept, {
        image: " ".join(split_words(candidates[image], "original") + ([] if image in unfinished else ["."]))
        for image in kept
    }


def score(references: Mapping[str, list[str]], candidates: Mapping[str, str], meteor: bool = True) -> Scores:
    """Scores tokenised captions. Every score is multiplied by 100."""
    if not any(text for texts in references.values() for text in texts):
        raise UserError("there is nothing to score: no image has a reference with any words")
    wrapped = {image: [candidates[image]] for image in references}
    values = [
        *Bleu(4).compute_score(references, wrapped, verbose=0)[0],
        meteor_jar.meteor(references, candidates) if meteor else None,
        Rouge().compute_score(references, wrapped)[0],
        Cider().compute_score(references, wrapped)[0],
        None if (found := self_retrieval(references, candidates)) is None else found.mean(),
    ]
    return {name: None if value is None else 100 * float(value) for name, value in zip(TITLES, values, strict=True)}


def titles_with(own_metrics: Collection[str]) -> dict[str, str]:
    return TITLES | {name: name for name in own_metrics}


def score_table(rows: Mapping[str, Mapping[str, float | None]], corner: str, titles: Mapping[str, str] = TITLES) -> str:
    body = [
        [name, *("-" if row.get(key) is None else f"{row[key]:.1f}" for key in titles)] for name, row in rows.items()
    ]
    return table([[f"{corner} (x100)", *titles.values()], *body])
