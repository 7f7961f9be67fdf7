# Dognin et al., Table 2, GAN 3: SCST on log D, with the Joint-Emb discriminator.
#   python tools/train.py experiments/gan3_scst_joint.yaml
extends: gan1_scst_coatt
discriminator: {kind: joint_embedding}
for_data:
  flickr8k: {discriminator: {learning_rate: 1.0e-3}}  # Undoes the lower rate that GAN 1 sets for co-attention.
