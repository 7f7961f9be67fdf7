# yan_controls: global attention in the paper's form.
#   python tools/train.py experiments/control_global_linear.yaml --data flickr8k --root DIR
extends: control_hier_linear
model: {kind: global}
