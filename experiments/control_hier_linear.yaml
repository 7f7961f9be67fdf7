# yan_controls: hierarchical attention in the paper's form.
#   python tools/train.py experiments/control_hier_linear.yaml --data flickr8k --root DIR
extends: control_hier
model: {output: linear, attention_penalty: 0}
