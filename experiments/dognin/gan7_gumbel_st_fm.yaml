# Dognin et al., Table 2, GAN 7: Gumbel straight-through with feature matching.
#   python tools/train.py experiments/dognin/gan7_gumbel_st_fm.yaml
extends: gan6_gumbel_st
phases:
  gumbel: {feature_matching: 1.0}  # ours, for both distances
for_data:
  flickr8k: {phases: {gumbel: {feature_matching: 0.1}}}
