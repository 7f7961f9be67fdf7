# yan_controls: the positive control, with CIDEr as the roll-outs' reward.
#   python tools/train.py experiments/controls/control_pg_cider.yaml --data flickr8k --root DIR
extends: control_pg
discriminator: {kind: none}
phases:
  discriminator: null
  policy_gradient: {reward: none, cider_weight: 1}
