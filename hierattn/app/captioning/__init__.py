"""`Captioner`, its search, and the exports that need no TensorFlow."""
