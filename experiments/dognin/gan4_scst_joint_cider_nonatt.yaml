# Dognin et al., Table 2, GAN 4*: the non-attentional captioner.
#   python tools/train.py experiments/dognin/gan4_scst_joint_cider_nonatt.yaml
extends: gan4_scst_joint_cider
model: {kind: non_attentional}
