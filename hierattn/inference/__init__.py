"""Using a trained captioner: from Python, and as a SavedModel."""
