# Dognin et al., Table 2, GAN 7: Gumbel straight-through with feature matching.
#   python tools/train.py experiments/dognin/gan7_gumbel_st_fm.yaml
extends: gan6_gumbel_st
phases:
  gumbel: {feature_matching: 0.1}  # ours, for both distances, tuned on Flickr8k
