# The adversarial phase as the commented-out calls in Yan et al.'s release wire it. docs/research/yan.md explains it.
#   python tools/train.py experiments/controls/hier_pg_authors.yaml --data flickr8k --root DIR
extends: control_hier_linear
discriminator: {kind: global_local_coherence}
phases:
  discriminator: {objective: discriminator, fakes: argmax}
  policy_gradient:
    objective: policy_gradient
    fakes: argmax           # code
    mle_rate: 1.0e-3        # code
    learning_rate: 1.0e-4   # paper
defaults:
  phases:
    discriminator: {steps: 2500, validations: 5}
    policy_gradient: {steps: 3663}  # The release's epoch.
for_data:
  flickr8k:
    discriminator: {units: 128}
    phases:
      policy_gradient: {steps: 940, validations: 2}  # An epoch.
