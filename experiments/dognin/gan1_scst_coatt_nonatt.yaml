# Dognin et al., Table 2, GAN 1*: the non-attentional captioner.
#   python tools/train.py experiments/dognin/gan1_scst_coatt_nonatt.yaml
extends: gan1_scst_coatt
model: {kind: non_attentional}
