# Dognin et al., Table 2, CIDEr-RL*: the non-attentional captioner.
#   python tools/train.py experiments/dognin/nonatt_rl.yaml
extends: context_rl
model: {kind: non_attentional}
