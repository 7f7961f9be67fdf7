# Dognin et al., Table 2, GAN 3: SCST on log D, with the Joint-Emb discriminator.
#   python tools/train.py experiments/dognin/gan3_scst_joint.yaml
extends: gan1_scst_coatt
discriminator: {kind: joint_embedding}
