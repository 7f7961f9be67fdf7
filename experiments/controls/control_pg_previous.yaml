# yan_controls, second remedy: the previous prefix's value as a baseline.
#   python tools/train.py experiments/controls/control_pg_previous.yaml --data flickr8k --root DIR
extends: control_pg_matching
phases:
  policy_gradient: {baseline: previous_value}
