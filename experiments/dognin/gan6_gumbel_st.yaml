# Dognin et al., Table 2, GAN 6: Gumbel straight-through.
#   python tools/train.py experiments/dognin/gan6_gumbel_st.yaml
extends: gan5_gumbel_soft
phases:
  gumbel: {straight_through: true}
