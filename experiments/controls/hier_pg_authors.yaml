# The adversarial phase as the commented-out calls in Yan et al.'s release wire it. docs/research/yan.md explains it.
#   python tools/train.py experiments/controls/hier_pg_authors.yaml --data flickr8k --root DIR
extends: hier_pg
phases:
  discriminator: {fakes: argmax}
  policy_gradient:
    fakes: argmax     # code
    mle_rate: 1.0e-3  # code
defaults:
  phases:
    policy_gradient: {steps: 3663}  # The release's epoch.
