# The control for hier_pg_authors: its maximum-likelihood updates, without its adversarial ones.
#   python tools/train.py experiments/controls/control_authors_mle.yaml --data flickr8k --root DIR
extends: hier_mle
phases:
  further_mle: {objective: mle, learning_rate: 1.0e-3, schedule: inverse_time}
defaults:
  phases:
    further_mle: {steps: 3663}
