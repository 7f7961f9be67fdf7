"""One loop, and one small loss function for each objective."""
