# A positive control that the paper lacks: its policy gradient, with CIDEr as the roll-outs' reward.
#   python tools/train.py experiments/controls/control_pg_cider.yaml
extends: hier_pg
discriminator: {kind: none}
phases:
  discriminator: null
  policy_gradient: {reward: none, cider_weight: 1}
