"""Pretrained models' files: where they come from, and how they map to our weights."""
