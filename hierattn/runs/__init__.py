"""All that knows a run directory's files and formats. docs/research/runs.md describes them."""
