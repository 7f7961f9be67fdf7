# Dognin et al., Table 1 "Att2All, RL".
#   python tools/train.py experiments/dognin/att2all_rl.yaml
extends: context_rl
model: {kind: att2all}
