# yan_controls: hierarchical attention as in the paper.
#   python tools/train.py experiments/controls/control_hier_linear.yaml --data flickr8k --root DIR
extends: control_hier
model: {output: linear, attention_penalty: 0}
