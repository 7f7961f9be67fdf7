# Dognin et al., Table 2, GAN 4: SCST on log D + 5 x CIDEr, with the Joint-Emb discriminator.
#   python tools/train.py experiments/dognin/gan4_scst_joint_cider.yaml
extends: gan3_scst_joint
phases:
  scst: {cider_weight: 5}
