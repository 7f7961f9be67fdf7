# yan_controls: as many updates as policy gradient gets, at its rate, but of maximum likelihood.
#   python tools/train.py experiments/controls/control_further_mle.yaml --data flickr8k --root DIR
extends: control_hier_linear
phases:
  further_mle: {objective: mle}
defaults:
  phases:
    further_mle: {epochs: 1, learning_rate: 1.0e-4}
for_data:
  flickr8k:
    phases:
      further_mle: {steps: 400, learning_rate: 4.0e-4, schedule: triangle, validations: 2}
