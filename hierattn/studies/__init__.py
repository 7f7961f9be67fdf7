"""Studies: many runs over a grid and seeds, their statistics and their tables. The papers' tables are studies too."""
