"""Files, the cache, downloads, messages, errors, and starting TensorFlow."""
