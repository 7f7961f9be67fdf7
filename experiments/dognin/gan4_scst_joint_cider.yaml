# Dognin et al., Table 2, GAN 4: SCST on log D + 5 x CIDEr, with the Joint-Emb discriminator.
#   python tools/train.py experiments/dognin/gan4_scst_joint_cider.yaml
extends: gan3_scst_joint
phases:
  scst: {cider_weight: 5}
for_data:
  flickr8k:  # The rate of every row that has CIDEr in its reward.
    phases: {scst: {learning_rate: 6.0e-4}}
