# A remedy that the paper lacks: policy gradient with the batch's mean value as a baseline.
#   python tools/train.py experiments/controls/hier_pg_baseline.yaml
extends: hier_pg
phases:
  policy_gradient: {baseline: batch_mean}
