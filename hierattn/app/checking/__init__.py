"""Finds the captions that are wrong, and the words that make them so."""
