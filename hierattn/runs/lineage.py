"""What decides a phase's result. Stored runs hold this digest, so the text that it hashes never changes."""

from typing import Any

from hierattn import files
from hierattn.config.convert import differences
from hierattn.config.schema import Config


def lineage(config: Config, fingerprint: str | None, phase: str) -> str:
    """A digest of all that decides a phase's result. Runs that agree on it can share the phase."""
    names = list(config.phases)[: list(config.phases).index(phase) + 1]
    adversarial = any(config.phases[name].uses_discriminator for name in names)
    parts: list[Any] = [config.text, config.model, config.decoding, *(config.phases[name] for name in names)]
    parts += [config.discriminator] * adversarial
    # Only what differs from the defaults, so that a later version's new settings leave the digest as it is.
    changes = [sorted(differences(type(part)(), part)) for part in parts]
    return files.digest(
        [
            fingerprint,
            config.seed,
            config.start_from,
            config.evaluation.protocol,
            config.runtime.precision,
            names,
            changes,
            *["plain"] * (not config.runtime.fused),  # Its dropout masks are other ones.
        ]
    )
