"""Inference with OpenVINO, on networks that are converted from the Keras models once and then cached.

Only `convert.py` imports TensorFlow, so a command whose networks are in the cache starts without it.
"""
