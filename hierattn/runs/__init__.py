"""All that knows a run directory's files and formats. docs/runs.md describes them."""
