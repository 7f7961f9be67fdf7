# yan_controls: global attention as in the paper.
#   python tools/train.py experiments/controls/control_global_linear.yaml --data flickr8k --root DIR
extends: control_hier_linear
model: {kind: global}
