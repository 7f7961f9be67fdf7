"""Training the paper's Faster R-CNN.

Only this package imports tf-models-official, keras-cv and tensorflow-addons. It hands over a SavedModel.
"""
