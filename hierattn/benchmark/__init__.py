"""Timing our steps beside the authors' graph."""
