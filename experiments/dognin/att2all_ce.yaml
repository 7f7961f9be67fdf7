# Dognin et al., Table 1 "Att2All, CE".
#   python tools/train.py experiments/dognin/att2all_ce.yaml
extends: context_ce
model: {kind: att2all}
