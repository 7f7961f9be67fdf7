"""What the n-gram scores miss: variety, novelty, length and captions that stop mid-phrase."""

from collections.abc import Collection, Sequence

#: English words that leave a phrase open.
DANGLING = frozenset(
    "a an the and or but of in on at to for from with by into onto near as while that which is are "
    "its his their".split()
)


def language_statistics(
    captions: Sequence[Sequence[str]], vocabulary_size: int, training: Collection[tuple[str, ...]]
) -> dict[str, float]:
    """`mean_length` in words, and the others in per cent. `vocabulary_size` leaves out the reserved ids."""

    def percent(part: int, whole: int) -> float:
        return 100 * part / max(whole, 1)

    def distinct(n: int) -> float:
        grams = [tuple(words[i : i + n]) for words in captions for i in range(len(words) - n + 1)]
        return percent(len(set(grams)), len(grams))

    return {
        "vocabulary_coverage": percent(len({word for words in captions for word in words}), vocabulary_size),
        **{f"distinct_{n}": distinct(n) for n in (1, 2, 3)},
        "novel": percent(sum(tuple(words) not in training for words in captions), len(captions)),
        "mean_length": sum(map(len, captions)) / max(len(captions), 1),
        "dangling": percent(sum(bool(words) and words[-1] in DANGLING for words in captions), len(captions)),
    }
