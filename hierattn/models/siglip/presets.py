"""The published checkpoint."""

from hierattn.system.hub import WEIGHTS, Repository

TOKENIZER = "tokenizer.json"
SIGLIP_BASE = Repository(
    "google/siglip-base-patch16-224",
    "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "2c63cb7d1f2e95ba",
    (WEIGHTS, TOKENIZER),
)
