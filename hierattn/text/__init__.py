"""Cleaning, tokenisers and vocabularies."""
