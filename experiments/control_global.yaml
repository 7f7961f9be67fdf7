# yan_controls: global attention in the code's form.
#   python tools/train.py experiments/control_global.yaml --data flickr8k --root DIR
extends: control_hier
model: {kind: global}
