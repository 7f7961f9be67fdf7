"""Goes on from the best phase, with the images that were held out only to choose and to score it."""

import contextlib
import dataclasses

from hierattn.app.finetuning.copying import neighbours_of
from hierattn.app.finetuning.shrinking import shrunk
from hierattn.app.pretrained.neighbours import load_neighbours, save_neighbours
from hierattn.config.models import SIGLIP_BRANCH
from hierattn.data.records.batches import CaptionedImages
from hierattn.models.weights import arrays
from hierattn.runs.restoring import restore
from hierattn.system.console import say
from hierattn.training.job import Job, PhaseStep
from hierattn.training.phase import PhaseLoop


class RefitLoop(PhaseLoop):
    """Nothing is left to validate on, so it keeps its last weights, shrunk as far as the best phase's were."""

    def validate(self) -> None:
        pass

    def finish(self) -> None:
        run, records = self.job.run, self.job.images.records
        model, best = self.setup.captioner.model, run.result(run.default_phase)["best"]
        with shrunk(model, self.start, best.get("strength", 1)) if self.start else contextlib.nullcontext():
            run.save_weights(self.name, "captioner", arrays(model))
        if earlier := load_neighbours(run):
            has_vectors = SIGLIP_BRANCH in records.joined
            save_neighbours(run, self.name, neighbours_of(records, earlier.mixing) if has_vectors else earlier)
        result = {"chosen_by": run.deciding_score, "trained_on": ["train", *run.split.drawn]}
        run.finish_phase(self.name, self.progress.result() | result)


class Refit(PhaseStep):
    def after_last_phase(self, job: Job) -> None:
        run = job.run
        for name in [name for name, phase in run.config.phases.items() if phase.is_refit]:
            if job.cluster.any(job.cluster.is_chief and not run.is_done(name)):
                restore(job.validation.captioner.model, run.weights("captioner"), run.folder)
                images = CaptionedImages(job.images.records.training_on(run.split.drawn), "train", run.vocabulary)
                loop = RefitLoop(dataclasses.replace(job, images=images), name)
                if run.split.drawn:
                    say(f"Refitting on {images.images:,} images, with those that were held out.")
                    loop.run()
                elif job.cluster.is_chief:  # The user's own validation and test splits stay out of training.
                    loop.finish()
            job.cluster.wait()
