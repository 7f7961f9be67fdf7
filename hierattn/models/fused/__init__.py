"""Faster forms of our own models. They read the same weights, and tests hold them to the plain form."""
