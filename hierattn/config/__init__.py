"""Settings: their schema, how files and `--set` combine, and what may not be combined. No TensorFlow here."""
