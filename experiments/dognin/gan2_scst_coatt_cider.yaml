# Dognin et al., Table 2, GAN 2: SCST on log D + 5 x CIDEr, with the co-attention discriminator.
#   python tools/train.py experiments/dognin/gan2_scst_coatt_cider.yaml
extends: gan1_scst_coatt
phases:
  scst: {cider_weight: 5}
for_data:
  flickr8k:  # The rate of every row that has CIDEr in its reward.
    phases: {scst: {learning_rate: 6.0e-4}}
