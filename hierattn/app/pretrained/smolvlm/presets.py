"""The published checkpoints. Their sizes are read from their config.json."""

from hierattn.system.hub import WEIGHTS, Repository

FILES = (WEIGHTS, "config.json", "tokenizer.json")
PRESETS = {
    "smolvlm-256m": Repository(
        "HuggingFaceTB/SmolVLM-256M-Instruct", "d039ab0d4b9311b617e8ffec1d06c8464364aeb3", "74dea5904032e5ae", FILES
    ),
    "smolvlm-500m": Repository(
        "HuggingFaceTB/SmolVLM-500M-Instruct", "753c1752602b5e739af7a7fa6947a635051897a3", "d05b567eeaf534e8", FILES
    ),
}
