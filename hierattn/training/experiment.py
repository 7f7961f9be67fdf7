"""An experiment from start to end. With the three phases of hier_pg.yaml, this is Yan et al.'s Algorithm 1:

1. `mle` pre-trains the generator by maximum likelihood.
2. `discriminator` pre-trains the discriminator, on real captions and the generator's.
3. `policy_gradient` updates the two in turn: the generator by roll-outs that the discriminator scores.
"""

from collections.abc import Sequence
from pathlib import Path

from hierattn.config.schema import Config
from hierattn.runs.run import Run
from hierattn.training.job import build_job
from hierattn.training.opening import open_for_training
from hierattn.training.phase import train_phase


def train(
    config: Config, folder: Path, reuse: Sequence[Path] = (), strict: bool = False, check_data: bool = True
) -> Run | None:
    """Does whatever is left of the run in `folder`. Only the chief worker gets the run back."""
    with open_for_training(config, folder, reuse, strict, check_data) as (run, cluster, data):
        if data:  # A run that is finished needs none.
            job = build_job(run, cluster, data)  # The generator and the discriminator get their first weights.
            job.score_before_training()
            for name, phase in run.config.phases.items():
                if not phase.is_refit:  # That is one of the application's steps.
                    train_phase(job, name)
                    job.score_phase(name)
            job.export()
    return run if cluster.is_chief else None
