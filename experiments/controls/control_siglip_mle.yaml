# The control for hier_pg_siglip: as many updates, at its rate, but of maximum likelihood.
#   python tools/train.py experiments/controls/control_siglip_mle.yaml --data flickr8k --root DIR
extends: hier_mle_longer
for_data:
  flickr8k:
    phases:
      further_mle: {steps: 400, learning_rate: 6.0e-4, schedule: triangle, validations: 1}
