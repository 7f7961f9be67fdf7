# A control that the paper lacks: policy gradient with a constant reward, whose expected gradient is zero.
#   python tools/train.py experiments/controls/hier_pg_constant.yaml
extends: hier_pg
discriminator: {kind: none}
phases:
  discriminator: null
  policy_gradient: {reward: constant}
