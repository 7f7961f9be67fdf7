"""Several runs' captions of the same images, with paired intervals against the first."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pycocoevalcap.cider.cider import Cider

from hierattn.metrics import bootstrap
from hierattn.metrics.estimate import FEWEST_IMAGES, too_few
from hierattn.metrics.evidence import ERROR_TITLES, Evidence
from hierattn.metrics.scores import TITLES, References, apply_protocol
from hierattn.system.console import say, table
from hierattn.system.errors import UserError


class Comparison:
    def __init__(
        self,
        references: References,
        captions: Mapping[str, Mapping[str, str]],
        meteor: bool,
        evidence: Evidence,
        phases: Mapping[str, str | None] | None = None,
        groups: Sequence[Sequence[str]] = (),
    ) -> None:
        """`phases` says which phase of each run wrote its captions. The runs of a group differ only in their seeds."""
        #: Each group goes by the name of its first run.
        self.groups = {group[0]: list(group) for group in groups or [[name] for name in captions]}
        self.phases = {name: (phases or {}).get(name) for name in captions}
        self.references, self.captions, draws = references, captions, bootstrap.resampling(len(references))
        self.has_intervals = len(references) >= FEWEST_IMAGES
        self.resampled, self.cider = {}, {}
        for name, found in captions.items():
            shared = {image: found[image] for image in references}
            wanted, given = apply_protocol(references, shared, "standard")
            self.resampled[name] = bootstrap.resampled_scores(wanted, given, draws, meteor)
            self.resampled[name] |= evidence.resampled(references, shared, draws)
            each = Cider().compute_score(wanted, {image: [text] for image, text in given.items()})[1]
            self.cider[name] = dict(zip(references, 100 * each, strict=True))

    @staticmethod
    def shared(splits: Mapping[str, References]) -> References:
        """The images that every run holds out, with the same references."""
        first, *others = splits.values()
        found = {image: texts for image, texts in first.items() if all(x.get(image) == texts for x in others)}
        if len(found) < 2:
            raise UserError(
                f"{' and '.join(splits)} were not tested on the same images and captions; score them all on one "
                "data set, with --data and --root"
            )
        if len(found) < max(map(len, splits.values())):
            say(f"The runs' splits differ, so only the {len(found):,} images that they share are compared.")
        return found

    def summary(self) -> dict[str, Any]:
        """Each figure is the value and the ends of its 95% interval. With too few images, those ends are None."""

        def figure(values: np.ndarray) -> tuple[float, float | None, float | None]:
            return bootstrap.interval(values) if self.has_intervals else (float(values[0]), None, None)

        metrics = [key for key in next(iter(self.resampled.values())) if all(key in x for x in self.resampled.values())]
        seeds = {
            name: {key: [self.resampled[run][key] for run in group] for key in metrics}
            for name, group in self.groups.items()
        }
        (baseline, first), *others = seeds.items()
        return {
            "images": len(self.references),
            "baseline": baseline,
            "phases": self.phases,
            "groups": self.groups,
            "scores": {n: {key: figure(bootstrap.over_seeds(x[key])) for key in metrics} for n, x in seeds.items()},
            "deviations": {n: {key: bootstrap.deviation(x[key]) for key in metrics} for n, x in seeds.items()},
            "differences": {
                n: {key: figure(bootstrap.difference(x[key], first[key])) for key in metrics} for n, x in others
            },
        }

    def title(self, name: str) -> str:
        phase = self.phases[name]
        return name if not phase or name.endswith(f":{phase}") else f"{name}:{phase}"

    def _cell(self, figure: Sequence[float], sign: str, deviation: str = "") -> str:
        interval = f" [{figure[1]:{sign}.1f}, {figure[2]:{sign}.1f}]" if self.has_intervals else ""
        return f"{figure[0]:{sign}.1f}{deviation}{interval}"

    def table(self, split: str) -> str:
        summary, columns = self.summary(), {}
        for name, scores in summary["scores"].items():
            count, deviations = len(self.groups[name]), summary["deviations"][name]
            columns[self.title(name) + (f" ({count} seeds)" if count > 1 else "")] = {
                key: self._cell(x, "", f" ± {deviations[key]:.1f}" if count > 1 else "") for key, x in scores.items()
            }
        for name, differences in summary["differences"].items():
            title = f"{self.title(name)} - {self.title(summary['baseline'])}"
            columns[title] = {key: self._cell(x, "+") for key, x in differences.items()}
        keys = summary["scores"][summary["baseline"]]
        rows = [[(TITLES | ERROR_TITLES)[key], *(column[key] for column in columns.values())] for key in keys]
        note = "Intervals are 95%, over images, and differences are paired. They do not cover the choice of seed."
        if len(self.groups) < len(self.captions):
            note = "Runs that differ only in their seeds are one column. Its 95% intervals cover both seeds and images."
        if not self.has_intervals:
            note = f"{too_few(len(self.references))} These differences may well be chance."
        return f"{table([[f'{split}, {len(self.references):,} images (x100)', *columns], *rows])}\n{note}"

    def most_different(self, count: int = 40) -> list[str]:
        """The images whose captions differ between the runs, those with the largest spread of CIDEr first."""
        differing = [image for image in self.references if len({x[image] for x in self.captions.values()}) > 1]
        return sorted(differing, key=lambda image: -np.ptp([x[image] for x in self.cider.values()]))[:count]
