# A control that the paper lacks: as many updates as policy gradient gets, at its rate, but of maximum likelihood.
#   python tools/train.py experiments/controls/hier_mle_longer.yaml
extends: hier_mle
phases:
  further_mle: {objective: mle}
defaults:
  phases:
    further_mle: {epochs: 1, learning_rate: 1.0e-4}
