# A control that the paper lacks: a hierarchical captioner that is given another image's objects.
#   python tools/train.py experiments/controls/control_shuffled.yaml
extends: hier_mle
model: {shuffle_objects: true}
