# Dognin et al., Table 2, CE*: the non-attentional captioner.
#   python tools/train.py experiments/dognin/nonatt_ce.yaml
extends: context_ce
model: {kind: non_attentional}
