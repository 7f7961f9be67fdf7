# Dognin et al., Table 2, GAN 2*: the non-attentional captioner.
#   python tools/train.py experiments/dognin/gan2_scst_coatt_cider_nonatt.yaml
extends: gan2_scst_coatt_cider
model: {kind: non_attentional}
