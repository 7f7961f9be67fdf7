"""Trains and scores one run of a study."""

from typing import Any

import keras
import numpy as np

from hierattn.config.trees import matches, values_of
from hierattn.decoding.choices import Sampling
from hierattn.metrics import bootstrap
from hierattn.metrics.own import own_scores
from hierattn.metrics.scores import apply_protocol
from hierattn.runs.data import own_records
from hierattn.runs.decoder import Decoder
from hierattn.runs.evidence import find_boxes, gather_evidence
from hierattn.runs.restoring import load_captioner
from hierattn.runs.reuse import phase_digest
from hierattn.runs.run import Run, is_run
from hierattn.studies import diagnostics, probe, score_files
from hierattn.studies.plan import PlannedRun
from hierattn.system import files
from hierattn.training.evaluation import caption_split
from hierattn.training.experiment import train

FOLDERS = ("data.root", "data.records", "*code.folder")


def train_and_score(planned: PlannedRun) -> None:
    first, digest = next(iter(planned.phase_digests.items()))
    others = [Run.read(x) for x in sorted(planned.folder.parent.glob("*")) if is_run(x) and x != planned.folder]
    alike = [x for x in others if first in x.config.phases and phase_digest(x.config, first) == digest]
    train(planned.config, planned.folder, [x.folder for x in alike if x.is_done(first)])
    files.write_json(planned.scores_file, measure(planned), None)
    keras.backend.clear_session()


def measure(planned: PlannedRun) -> score_files.RunScores:
    """Of the run's last phase, which is the method of the row even where an earlier phase is better."""
    run, extras = planned.open(), score_files.wanted_extras(planned)
    scores, images, score = {}, {}, run.choosing_score
    for split, temperature in planned.scored:
        name = score_files.scoring_name(split, temperature)
        images[name], arrays = resampled(run, split, temperature, extras)
        scores[name] = {key: score_files.compact(values) for key, values in arrays.items()}
    curve: list[dict[str, Any]] = []
    for phase in run.validated_phases:
        before = curve[-1]["step"] if curve else 0
        curve += [
            {"phase": phase, "step": before + x["step"], "score": x[score]} for x in run.result(phase)["validation"]
        ]
    has_probe = run.has_weights("discriminator") and run.vocabulary.tokens_are_words
    return {
        "format_version": score_files.FORMAT_VERSION,
        # The file is for sharing, so it names no folder of this computer.
        "settings": {key: x for key, x in values_of(run.config).items() if not matches(key, FOLDERS)},
        "provenance": [{key: x for key, x in entry.items() if key != "command"} for entry in run.provenance()],
        "seconds": {phase: round(run.result(phase)["seconds"]) for phase in run.config.phases if run.is_done(phase)},
        "extras": sorted(extras),
        "chosen_by": score,
        "validation": float(run.validation_scores()[run.validated_phases[-1]]),
        "curve": curve,
        "last_phase_curve": diagnostics.last_phase_curve(run),
        "course": diagnostics.last_phase(run),
        "probe": probe.statistics(probe.observe(run)) if has_probe else None,
        "images": images,
        "scores": scores,
    }


def resampled(run: Run, split: str, temperature: float | None, extras: set[str]) -> tuple[str, dict[str, np.ndarray]]:
    """A digest of the images and their resamples, and each `protocol/metric` on those."""
    records, sample = own_records(run), Sampling(temperature) if temperature else None
    model, references = load_captioner(run, run.validated_phases[-1]), records.captions[split]
    captioned = caption_split(run, Decoder(run, model, run.decoding, sample), records, split)
    captions, draws = captioned.captions, bootstrap.resampling(len(captioned.tokens))
    words = [run.vocabulary.spell(tokens) for tokens in captioned.tokens.values()]
    shared = diagnostics.resampled_gradients(run)
    known = len(run.vocabulary) - run.vocabulary.reserved
    shared["vocabulary_coverage"] = bootstrap.resampled_coverage(words, known, draws)
    for name, values in own_scores(run.config.evaluation.metrics, references, captions).items():
        shared[name] = draws @ values / draws.sum(1)
    boxes = find_boxes(run.config.data, run.split, split)
    evidence = gather_evidence(run.config.data, run.split, split, list(captions), boxes, "siglip" in extras)
    arrays = {f"standard/{name}": x for name, x in (evidence.resampled(references, captions, draws) | shared).items()}
    place = {image: number for number, image in enumerate(captions)}
    for protocol in ("standard", "original") if "original" in extras else ("standard",):
        wanted, given = apply_protocol(references, captions, protocol, set(captioned.unfinished))
        scores = bootstrap.resampled_scores(wanted, given, draws[:, [place[x] for x in given]], "meteor" in extras)
        arrays |= {f"{protocol}/{name}": values for name, values in scores.items()}
    return files.digest([[(image, list(references[image])) for image in captions], draws[1].tolist()]), arrays
