"""Boxes, and training the paper's Faster R-CNN.

Only its training imports tf-models-official, keras-cv and tensorflow-addons. It hands over a SavedModel.
"""
