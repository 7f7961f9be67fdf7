"""Running the papers' tables, and judging their claims."""
