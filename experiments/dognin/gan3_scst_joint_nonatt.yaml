# Dognin et al., Table 2, GAN 3*: the non-attentional captioner.
#   python tools/train.py experiments/dognin/gan3_scst_joint_nonatt.yaml
extends: gan3_scst_joint
model: {kind: non_attentional}
