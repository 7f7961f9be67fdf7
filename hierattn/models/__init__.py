"""Captioners and discriminators. Nothing here knows of files or training.

Shapes: B images, R regions, D feature width, S captions per image, T steps, U LSTM units, V words.
A "row" is one caption in progress. Rows are stored flat, and share their image's tensors uncopied.
"""
