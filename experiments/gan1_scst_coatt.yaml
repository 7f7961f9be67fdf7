# Dognin et al., Table 2, GAN 1: SCST on log D, with the co-attention discriminator.
#   python tools/train.py experiments/gan1_scst_coatt.yaml
extends: context_ce
discriminator:
  kind: co_attention
  mismatched: true          # paper
phases:
  discriminator: {objective: discriminator}
  scst:
    objective: scst
    reward: log_discriminator
    discriminator_steps: 1  # ours
defaults:
  discriminator:
    units: 512              # paper
    learning_rate: 1.0e-4   # ours
  phases:                   # ours
    discriminator: {steps: 2500, validations: 5}
    scst: {epochs: 2, learning_rate: 5.0e-5}
for_data:
  flickr8k:                 # docs/research/dognin.md has the reasons.
    discriminator: {learning_rate: 3.0e-4}
    phases:
      discriminator: {steps: 3000}
      scst: {learning_rate: 2.0e-4}
