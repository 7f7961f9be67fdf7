"""Pixels in, regions out."""
