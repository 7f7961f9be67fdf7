"""The commands. Each module has `arguments(parser)` and `run(options)`, and imports TensorFlow only inside `run`."""
