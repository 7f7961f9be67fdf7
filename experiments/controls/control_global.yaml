# yan_controls: global attention as in the code.
#   python tools/train.py experiments/controls/control_global.yaml --data flickr8k --root DIR
extends: control_hier
model: {kind: global}
