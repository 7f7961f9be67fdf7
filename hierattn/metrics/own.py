"""A user's own metric, which `evaluation.metrics` names."""

from collections.abc import Mapping, Sequence

import numpy as np

from hierattn.config import extensions
from hierattn.config.schema import OwnMetric
from hierattn.metrics.scores import References
from hierattn.system.errors import UserError


class Metric:
    """A metric writes `score`. The mean over the images is reported, and higher counts as better."""

    def score(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Sequence[float]:
        """One number for each image, from its caption and its references."""
        raise NotImplementedError


def own_scores(
    metrics: Mapping[str, OwnMetric], references: References, captions: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """For each metric, the images' values in the order of `captions`."""
    found = {}
    for name, settings in metrics.items():
        metric = extensions.construct(settings.kind, settings.code, Metric)
        values = np.array(metric.score(list(captions.values()), [references[image] for image in captions]), float)
        if values.shape != (len(captions),) or not np.isfinite(values).all():
            raise UserError(f"{settings.kind}.score must give one finite number for each of {len(captions)} captions")
        found[name] = values
    return found
