# Dognin et al., Table 2, GAN 5: Gumbel soft samples, with the co-attention discriminator.
#   python tools/train.py experiments/dognin/gan5_gumbel_soft.yaml
extends: gan1_scst_coatt
phases:
  scst: null
  gumbel:
    objective: gumbel
    discriminator_steps: 1  # ours
defaults:
  phases:
    gumbel: {temperature: 0.25, epochs: 2, learning_rate: 5.0e-5}  # ours, tuned on Flickr8k
