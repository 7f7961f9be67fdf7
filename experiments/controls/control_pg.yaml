# yan_controls: the paper's reward and estimator, with the steps and rate that the positive control needs.
#   python tools/train.py experiments/controls/control_pg.yaml --data flickr8k --root DIR
extends: control_hier_linear
discriminator: {kind: global_local_coherence}
phases:
  discriminator: {objective: discriminator}
  policy_gradient: {objective: policy_gradient}
defaults:
  phases:
    discriminator: {steps: 2500, validations: 5}
    policy_gradient: {epochs: 1, learning_rate: 1.0e-4}
for_data:
  flickr8k:
    discriminator: {units: 128}
    phases:
      policy_gradient: {steps: 400, learning_rate: 4.0e-4, schedule: triangle, rollouts: 2, validations: 2}
