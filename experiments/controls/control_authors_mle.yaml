# yan_controls: the maximum-likelihood updates of hier_pg_authors, without its adversarial ones.
#   python tools/train.py experiments/controls/control_authors_mle.yaml --data flickr8k --root DIR
extends: control_hier_linear
phases:
  further_mle: {objective: mle, learning_rate: 1.0e-3, schedule: inverse_time}
defaults:
  phases:
    further_mle: {steps: 3663}
for_data:
  flickr8k:
    phases:
      further_mle: {steps: 940, validations: 2}
