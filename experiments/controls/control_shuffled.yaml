# yan_controls: the capacity control, a hierarchical captioner that is given another image's objects.
#   python tools/train.py experiments/controls/control_shuffled.yaml --data flickr8k --root DIR
extends: control_hier_linear
model: {shuffle_objects: true}
