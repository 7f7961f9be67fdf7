"""Settings: their schema, how files and `--set` combine, and which combinations are refused."""
