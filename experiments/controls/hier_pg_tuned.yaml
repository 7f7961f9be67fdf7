# The paper's reward at its best on Flickr8k: a discriminator that matches captions to images, the previous
# prefix's value as a baseline, and maximum likelihood in the same update. docs/research/results.md has its scores.
#   python tools/train.py experiments/controls/hier_pg_tuned.yaml --data flickr8k --root DIR
extends: control_pg_previous
phases:
  policy_gradient: {mle_weight: 0.05}  # Its gradient is then of the same order as the reward's.
