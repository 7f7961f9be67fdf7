"""One loop, and one small loss for each objective."""
