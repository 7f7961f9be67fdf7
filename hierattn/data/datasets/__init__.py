"""Captions joined to their images, and divided into splits."""
